#include "runtime/run.h"

#include <sys/prctl.h>

#include <algorithm>

#include "common/activation.h"
#include "common/log.h"
#include "config/text.h"
#include "deploys/moves.h"
#include "keeper/keeper.h"
#include "logs/text.h"
#include "os/self.h"
#include "proxy/service.h"
#include "runtime/deploy/destination.h"
#include "runtime/detach.h"
#include "runtime/process/leftovers.h"
#include "runtime/proxy_setup.h"
#include "runtime/state/state_lock.h"
#include "runtime/supervisor.h"

namespace kume::runtime {
namespace {

using After = core::event::Resumed::After;

// What ends the supervisor before it has begun.
struct Fatal {
  explicit Fatal(Error cause, ExitStatus exit_with = ExitStatus::failed)
      : message(std::move(cause.message)), status(exit_with) {}

  std::string message;
  ExitStatus status;
};

// Whoever started the supervisor, and waits to hear how that went.
struct Caller {
  std::FILE* errors = stderr;
  bool sees_events = true;  // false under --detach, where there is no console
  Supervisor::Started started = [](const api::Outcome&) {};

  void tell(const std::string& message, const std::vector<std::string>& last_lines = {}) const {
    if (errors == nullptr) return;
    for (const auto& line : config::split(message, '\n')) log_line(logs::terminal_safe(line), errors);
    for (const std::string& line : last_lines) log_line("  | " + logs::terminal_safe(line), errors);
  }

  int conclude(const Result<int, Fatal>& result) const {
    if (!result) tell(result.error().message);
    return result ? *result : static_cast<int>(result.error().status);
  }
};

using Running = Result<std::unique_ptr<Supervisor>, Fatal>;

Running adopt(OwnProcess& own, os::InstanceLock& instance, os::PidTable pid_table,
              keeper::Inheritance inheritance, After after) {
  auto saved = restore(std::move(inheritance.records));
  if (!saved)
    return error("{}; start the version that made it, or end the workers with `shutdown --kill`",
                 saved.error().message);
  HostInfo host{describe_host(instance.runtime_dir.config), instance.runtime_dir,
                saved->cluster.state.settings.state_dir, own.open_files};
  host.host.state_dir = saved->supervisor.default_state_dir;
  auto supervisor = std::make_unique<Supervisor>(own, instance, std::make_shared<HostInfo>(std::move(host)),
                                                 std::move(pid_table), std::move(saved->cluster));
  KUME_TRY(supervisor->adopt(*std::move(saved), inheritance, after));
  return supervisor;
}

Running start_afresh(OwnProcess& own, os::InstanceLock& instance, os::PidTable pid_table,
                     const Caller& caller) {
  HostInfo host{describe_host(instance.runtime_dir.config), instance.runtime_dir, "", own.open_files};
  host.host.allow_incomplete = true;
  std::vector<std::string> warnings;
  auto config = config::load_with_warnings(instance.runtime_dir.config, host.host, warnings);
  if (!config) return Fatal(config.error(), ExitStatus::bad_input);
  const std::string moved = KUME_TRY(make_state_dir(host.host, *config));
  host.state_dir = config->state_dir;
  Fd state_lock = KUME_TRY(lock_state_dir(host.state_dir, instance.runtime_dir));
  const auto repaired = deploys::repair_links(host.state_dir, [&](const std::string& link) {
    return std::ranges::any_of(config->services, [&](const config::Service& service) {
      return link_of(service.name, service.process, host).path == link;
    });
  });
  if (repaired && !repaired->empty()) {
    // Env files may lie behind the links.
    warnings.clear();
    config = config::load_with_warnings(instance.runtime_dir.config, host.host, warnings);
    if (!config) return Fatal(config.error(), ExitStatus::bad_input);
  }
  host.host.allow_incomplete = false;
  choose_passes(*config, host, warnings);
  for (const std::string& line : repaired ? *repaired : std::vector{repaired.error().message})
    warnings.push_back(line);
  for (size_t i = 0; !caller.sees_events && i < warnings.size(); ++i) caller.tell(warnings[i]);
  KUME_TRY(proxy::add_proxy_service(*config, host.host, instance.runtime_dir.proxy_dir()));
  Duration longest_stop{};
  for (const config::Service& service : config->services)
    longest_stop = std::max(longest_stop, service.policy.stop_timeout);
  stop_leftover_monitor(instance.runtime_dir, true);
  const size_t leftovers = stop_leftovers(pid_table, longest_stop);

  auto supervisor = std::make_unique<Supervisor>(own, instance, std::make_shared<HostInfo>(std::move(host)),
                                                 std::move(pid_table), core::SavedCluster{});
  const auto warn = [&](logs::EventKind kind, const std::string& text) {
    supervisor->log().write(logs::Level::warning, kind, "", text);
  };
  for (const std::string& line : warnings) warn(logs::EventKind::config, line);
  if (leftovers > 0)
    warn(logs::EventKind::leftovers,
         fmt::format("stopped {} processes that were left when both supervisor and keeper died", leftovers));
  if (!moved.empty()) warn(logs::EventKind::state_dir, moved);
  KUME_TRY(supervisor->start(*std::move(config), std::move(state_lock)));
  return supervisor;
}

// Gives the exit status.
Result<int, Fatal> supervise(OwnProcess& own, os::InstanceLock instance, After after, const Caller& caller) {
  const os::RuntimeDir& runtime_dir = instance.runtime_dir;
  os::grow_fd_table();
  own.signals = KUME_TRY(os::take_signals());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::ignore = ::chdir("/");
  for (;; after = After::crash) {
    auto inheritance = KUME_TRY(keeper::take_over(runtime_dir));
    os::PidTable pid_table = KUME_TRY(os::PidTable::open(runtime_dir.pid_table()));
    if (!inheritance && after == After::shutdown_command) {
      stop_leftovers(pid_table, std::chrono::seconds(30));
      stop_leftover_monitor(runtime_dir);
      os::remove_runtime_dir(runtime_dir);
      return 0;
    }
    const bool has_workers = inheritance || !pid_table.entries().empty();
    const Running supervisor = inheritance ? adopt(own, instance, std::move(pid_table),
                                                   *std::exchange(inheritance, std::nullopt), after)
                                           : start_afresh(own, instance, std::move(pid_table), caller);
    const int status = supervisor ? (*supervisor)->run(caller.started) : 0;
    if (supervisor && (*supervisor)->should_start_afresh()) continue;
    if (supervisor || !has_workers) os::remove_runtime_dir(runtime_dir);
    return supervisor ? Result<int, Fatal>(status) : supervisor.error();
  }
}

// It comes before any other descriptor is opened.
Result<OwnProcess> set_up_process() {
  os::fill_standard_fds();
  OwnProcess own{.activated = KUME_TRY(take_activated_listeners()), .open_files = os::raise_file_limit()};
  for (const char* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) ::unsetenv(name);
  own.spawner = KUME_TRY(os::Spawner::create());
  return own;
}

Result<int, Fatal> lock_and_supervise(OwnProcess& own, const std::string& config, After after,
                                      const Caller& caller) {
  return supervise(own, KUME_TRY(os::lock_instance(config)), after, caller);
}

Result<int, Fatal> kill_leftovers(const std::string& config) {
  const os::InstanceLock instance = KUME_TRY(os::lock_instance(config));
  os::PidTable pid_table = KUME_TRY(os::PidTable::open(instance.runtime_dir.pid_table()));
  stop_leftovers(pid_table, Duration::zero());
  stop_leftover_monitor(instance.runtime_dir);
  kill_keeper(instance.runtime_dir);
  os::remove_runtime_dir(instance.runtime_dir);
  return 0;
}

// Another user's state is never read with root's powers.
Result<> become_owner(const os::RuntimeDir& runtime_dir) {
  if (runtime_dir.owner == ::geteuid()) return {};
  if (::geteuid() != 0) return error("only uid {} or root can stop these workers", runtime_dir.owner);
  const os::Account owner = KUME_TRY(os::find_account(std::to_string(runtime_dir.owner), ""));
  KUME_TRY(os::become(owner));
  ::prctl(PR_SET_DUMPABLE, 1);
  return {};
}

}  // namespace

int run(const std::string& config, bool detach) {
  Caller caller;
  auto own = set_up_process();
  if (!own) return caller.conclude(own.error());
  if (!detach) return caller.conclude(lock_and_supervise(*own, config, After::crash, caller));

  auto detachment = Detachment::fork();
  if (!detachment) return caller.conclude(detachment.error());
  caller = {detachment->errors(), false, [&](const api::Outcome& outcome) {
              const bool well = outcome.status == ExitStatus::ok;
              if (!well) caller.tell(outcome.message, outcome.last_lines);
              if (!well) caller.tell("the supervisor is running; see `status`");
              caller.errors = nullptr;
              detachment->finish(static_cast<int>(well ? ExitStatus::ok : ExitStatus::failed));
            }};
  const auto result = lock_and_supervise(*own, config, After::crash, caller);
  const int status = caller.conclude(result);
  if (result) caller.tell("everything stopped before start-up had ended; see `events`");
  detachment->finish(status);
  return status;
}

int stop_leftovers(const os::RuntimeDir& runtime_dir, bool kill) {
  const Caller caller;
  if (const auto become = become_owner(runtime_dir); !become) return caller.conclude(become.error());
  ::unsetenv("NOTIFY_SOCKET");
  auto own = set_up_process();
  if (!own) return caller.conclude(own.error());
  return caller.conclude(kill
                             ? kill_leftovers(runtime_dir.config)
                             : lock_and_supervise(*own, runtime_dir.config, After::shutdown_command, caller));
}

std::optional<int> run_internal(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[0]) == keeper::kProgramName) return keeper::run(argv[1]);
  if (argc == 2 && std::string_view(argv[1]) == kCheckStateArgument) return check_state();
  auto instance = lock_after_upgrade();
  if (!instance) return std::nullopt;
  const Caller caller;
  auto own = set_up_process();
  return caller.conclude(own ? supervise(*own, *std::move(instance), After::upgrade, caller) : own.error());
}

Result<config::Config> load_config(const std::string& config) {
  config::Host host = describe_host(config);
  host.allow_incomplete = true;
  return config::load(config, host);
}

Result<Checked> check_config(const std::string& config, bool generated) {
  HostInfo host{describe_host(config), {.config = config}};
  host.host.generated_file = generated;
  Checked checked;
  checked.config = KUME_TRY(config::load_with_warnings(config, host.host, checked.warnings));
  host.state_dir = checked.config.state_dir;
  choose_passes(checked.config, host, checked.warnings);
  KUME_TRY(check_proxy(checked.config, host));
  for (const config::Service& service : checked.config.services) {
    if (const auto enforceable = check_enforceable(service.process); !enforceable) {
      checked.unenforceable.push_back(service.name + ": " + enforceable.error().message);
    } else if (const auto found = resolve_release(service, host, true); !found) {
      checked.missing.push_back(service.name + ": " + found.error().message);
    }
  }
  if (const std::string& group = checked.config.control_group; !group.empty()) {
    if (const auto found = os::find_account("", group); !found)
      checked.missing.push_back("control.group: " + found.error().message);
  }
  return checked;
}

}  // namespace kume::runtime
