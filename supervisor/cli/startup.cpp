#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "api/selection.h"
#include "cli/actions.h"
#include "cli/by_name.h"
#include "cli/output.h"
#include "cli/remote_service.h"
#include "cli/shell_word.h"
#include "cli/systemctl.h"
#include "cli/units.h"
#include "common/file.h"
#include "config/source.h"
#include "config/text.h"
#include "os/account.h"
#include "os/self.h"
#include "runtime/run.h"

// Makes a cluster come back after a reboot, and undoes that. Neither touches what is running.
namespace kume::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using api::ClientResult;

struct Target {
  std::string config;
  bool one_command = false;
  int supervisor = 0;  // its pid, if it runs
};

void say(const std::string& line) { print(safe_lines(line) + '\n'); }

ClientResult<Target> find_target(const Arguments& arguments) {
  Target target{KUME_TRY(config_with(arguments, arguments.operands))};
  if (!arguments.operands.empty() &&
      std::ranges::count(services_of(target.config), arguments.operands[0]) == 0)
    return api::bad_request(
        error("{} has no service {}", target.config, config::quote(arguments.operands[0])));
  const ClientResult<api::Client> client = api::Client::find(target.config);
  if (!client) return target;
  if (const uid_t owner = client->runtime_dir().owner; owner != ::geteuid())
    return error("{} runs as uid {}, so give this command as that user", target.config, owner);
  target.one_command = os::runs_one_command(client->runtime_dir());
  const ClientResult<api::Status> status = client->status("/api/status");
  if (!status && status.error().kind != api::ClientError::Kind::no_supervisor) return status.error();
  if (status) target.supervisor = status->supervisor.pid;
  return target;
}

// The installed unit whose configuration this is, if any.
std::string shipped_unit(const std::string& config, const os::Account& user) {
  const fs::path path = config;
  if (user.uid != 0) return config == user.home + "/.config/kume/kume.yaml" ? "kume.service" : "";
  if (path.parent_path() != "/etc/kume" || path.extension() != ".yaml") return "";
  return config == kSystemConfig ? "kume.service" : fmt::format("kume@{}.service", path.stem().string());
}

// A unit that `startup` did not write, and that runs this cluster or is meant to.
std::string existing_unit(const Target& target, const os::Account& user) {
  if (const auto cgroups = read_file(fmt::format("/proc/{}/cgroup", target.supervisor))) {
    for (const std::string_view line : config::split(*cgroups, '\n')) {
      for (const std::string_view part : config::split(line, '/')) {
        const std::string unit(part);
        if (unit.ends_with(".service") && unit_property(unit, "MainPID") == std::to_string(target.supervisor))
          return api::matches(unit_name("*", target.config), unit) ? "" : unit;
      }
    }
  }
  std::string shipped = shipped_unit(target.config, user);
  if (shipped.empty() || unit_property(shipped, "LoadState") != "loaded") return "";
  // The shipped unit has a state directory of its own, so it would not find the data of a cluster that was
  // started by hand.
  const bool by_hand = target.supervisor != 0 || !installed_units("*", target.config).empty();
  return by_hand && unit_property(shipped, "UnitFileState") != "enabled" ? "" : shipped;
}

// With what the workers inherit from the supervisor, or from this shell if none is running.
ClientResult<Unit> unit_for(const Target& target) {
  Unit unit{unit_name(fs::path(target.config).parent_path().filename(), target.config), target.config};
  if (target.supervisor == 0) {
    if (const auto checked = runtime::check_config(target.config); !checked)
      return api::bad_request(checked.error());
    unit.environment = os::own_environment();
    ::umask(unit.umask = ::umask(0));
    ::getrlimit(RLIMIT_NOFILE, &unit.open_files);
  }
  std::vector<std::string> services = services_of(target.config);
  std::erase_if(services, [](const std::string& name) { return name.starts_with('@'); });
  if (services.empty()) return error("{} has no services", target.config);
  if (target.supervisor != 0) {
    RemoteService service =
        KUME_TRY(fetch_service({.config_option = target.config, .operands = {services[0]}}));
    unit.environment = std::move(service.setup.host.host.environment);
    unit.umask = service.setup.umask;
    unit.open_files = service.setup.host.open_files;
  }
  // A running cluster's file may have been deleted.
  const std::string text = KUME_TRY(read_file(target.config, config::kMaxFileSize));
  if (target.one_command) {
    unit.name = unit_name(services[0], target.config);
    unit.run_file = text;
  }
  return unit;
}

ClientResult<std::string> write_own_unit(const Target& target) {
  const Unit unit = KUME_TRY(unit_for(target));
  const std::string file = KUME_TRY(install_unit(unit));
  say(fmt::format("Wrote {}, and beside it the environment of {}.", file,
                  target.supervisor != 0 ? "the running supervisor" : "this shell"));
  return unit.name;
}

// The user's manager may only now be starting, for lingering.
Result<> reach_manager(bool is_starting) {
  for (const TimePoint deadline = Clock::now() + 20s;; std::this_thread::sleep_for(50ms)) {
    const Result<std::string> answer = systemctl({"show", "--property", "Version"});
    if (answer) return {};
    if (!is_starting || Clock::now() > deadline) return answer.error();
  }
}

ClientResult<> enable(const Arguments& arguments, const os::Account& user) {
  const Target target = KUME_TRY(find_target(arguments));
  if (user.uid != 0) {
    const Result<bool> lingering = enable_lingering(user.name);
    if (!lingering) {
      return error(
          "{}\nWithout that, a user's unit starts only at a login. Run `sudo loginctl enable-linger {}`, "
          "then this command again",
          lingering.error().message, user.name);
    }
    if (*lingering)
      say(fmt::format("Turned on lingering for {}, so that its units start without a login.", user.name));
    KUME_TRY(reach_manager(*lingering));
  }
  const bool is_new = installed_units("*", target.config).empty();
  std::string unit = existing_unit(target, user);
  const bool is_own = unit.empty();
  if (is_own) unit = KUME_TRY(write_own_unit(target));
  if (const Result<std::string> enabled = systemctl({"enable", "--", unit}); !enabled) {
    if (is_own && is_new && remove_unit(unit, false)) say("Removed it again.");
    return enabled.error();
  }
  say(fmt::format("Enabled {}: {} starts at each boot, as {}.", unit, target.config, user.name));
  if (target.supervisor == 0) {
    say(fmt::format("To start it now: {} start {}", systemctl_name(), unit));
  } else if (unit_property(unit, "MainPID") != std::to_string(target.supervisor)) {
    say("What is running now goes on untouched, and the unit starts nothing beside it.");
  }
  say(fmt::format("To undo this: {} -c {} startup --undo", program_name(), shell_word(target.config)));
  return {};
}

Result<> disable(const std::string& unit, bool is_own) {
  const bool running = unit_property(unit, "MainPID") != "0";
  KUME_TRY(systemctl({"disable", "--", unit}));
  if (is_own) {
    KUME_TRY(remove_unit(unit, running));
    KUME_TRY(systemctl({"daemon-reload"}));
  }
  say(fmt::format("Disabled {}{}: it no longer starts at boot. What is running goes on.",
                  is_own ? "and removed " : "", unit));
  return {};
}

ClientResult<> undo(const Arguments& arguments, const os::Account& user) {
  const ClientResult<Target> target = find_target(arguments);
  std::vector<std::string> own = target ? installed_units("*", target->config) : std::vector<std::string>();
  // What `run` started has no file once it has been shut down, but its unit bears its name.
  if (!target && !arguments.operands.empty() && !arguments.names_config() && arguments.operands[0] != "*")
    own = installed_units(arguments.operands[0], "");
  if (own.size() > 1) {
    return api::bad_request(error("that is ambiguous: {}. `{} cat UNIT` shows the file to name with -c",
                                  config::join(own, ", "), systemctl_name()));
  }
  if (!target && own.empty()) return target.error();
  const std::string other = target ? existing_unit(*target, user) : "";
  const bool other_is_enabled = !other.empty() && unit_property(other, "UnitFileState") == "enabled";
  if (!own.empty()) KUME_TRY(disable(own[0], true));
  if (other_is_enabled) KUME_TRY(disable(other, false));
  if (own.empty() && !other_is_enabled) {
    say(fmt::format("No unit starts {} at boot.", target->config));
  } else if (user.uid != 0) {
    say("Lingering stays on, as other units may need it; `loginctl disable-linger` turns it off.");
  }
  return {};
}

// Under the same path the cluster is the same one, with the same state directory.
Result<> restore_run_file(const std::string& saved, const std::string& config) {
  const std::string root = KUME_TRY(os::runtime_root());
  if (config::directory_of(config) != root)
    return error("cannot restore {}: our runtime files are in {}", config, root);
  return replace_file(config, KUME_TRY(read_file(saved)), 0600);
}

// Another user's supervisor does not count, as anyone can run one for any path.
ClientResult<> check_idle(const std::string& config) {
  const std::optional<os::RuntimeDir> found = os::find_runtime_dir(config);
  if (!found || found->owner != ::geteuid() || os::presence(*found) != os::Presence::supervised) return {};
  return error("a supervisor is already running {}, so the unit starts none", config);
}

ClientResult<> carry_out(const Arguments& arguments) {
  if (arguments.if_idle) return check_idle(arguments.config());
  if (!arguments.restore.empty()) return KUME_TRY(restore_run_file(arguments.restore, arguments.config()));
  if (!path_exists("/run/systemd/system")) {
    return error("this machine was not started by systemd; have its init system run `{} -c FILE`",
                 program_name());
  }
  const os::Account user = KUME_TRY(os::find_account("", ""));
  return arguments.undo ? undo(arguments, user) : enable(arguments, user);
}

}  // namespace

ExitStatus startup(const Arguments& arguments) {
  const ClientResult<> done = carry_out(arguments);
  return done ? ExitStatus::ok : fail(done.error());
}

}  // namespace kume::cli
