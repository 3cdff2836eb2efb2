#include "daemon/run.h"

#include <sys/prctl.h>

#include <algorithm>
#include <sstream>

#include "common/activation.h"
#include "common/file.h"
#include "config/text.h"
#include "daemon/detach.h"
#include "daemon/host.h"
#include "daemon/leftovers.h"
#include "daemon/state_lock.h"
#include "daemon/supervisor.h"
#include "keeper/keeper.h"
#include "logs/text.h"
#include "os/self.h"

namespace kume::daemon {
namespace {

using Purpose = Supervisor::Purpose;

void complain(int fd, const std::string& message, const std::vector<std::string>& last_lines = {}) {
  std::string text;
  std::istringstream lines(message);
  for (std::string line; std::getline(lines, line);) text += logs::terminal_safe(line) + "\n";
  for (const std::string& line : last_lines) text += "  | " + logs::terminal_safe(line) + "\n";
  std::ignore = write_all(fd, text);
}

template <class T>
Result<T> or_status(Result<T> result, int status) {
  if (result) return result;
  return Error{result.error().message, status};
}

// What is set up once for the process, whatever it goes on to supervise.
struct Process {
  CommandLine command = own_command_line();
  std::vector<Fd> activated;
  rlimit open_files = os::raise_file_limit();
  os::Spawner spawner;
  Fd signals;
  std::function<void(const std::string&)> warn_caller;  // set under --detach, where no console shows events
};

Result<Process> set_up_process(std::vector<Fd> activated) {
  Process process{.activated = std::move(activated)};
  process.spawner = KUME_TRY(os::Spawner::create());
  process.signals = KUME_TRY(os::take_signals());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  return process;
}

Result<> hold_state_dir(Context& context, const std::string& state_dir, Fd& state_lock) {
  state_lock = KUME_TRY(lock_state_dir(state_dir, context.surroundings.runtime_dir));
  context.keeper.put(kStateLockKey, "", {state_lock.get()});
  return {};
}

Result<> adopt(keeper::Inheritance inheritance, Purpose purpose, Context& context, Supervisor& supervisor,
               Fd& state_lock) {
  if (std::vector<Fd>& held = inheritance.records[kStateLockKey].fds; !held.empty()) {
    state_lock = std::move(held[0]);
    context.keeper.put(kStateLockKey, "", {state_lock.get()});
  }
  KUME_TRY(supervisor.adopt(std::move(inheritance), purpose));
  if (state_lock) return {};
  // Kume 0.1.1 took no lock. Workers that already run are not given up for want of one.
  if (const auto held = hold_state_dir(context, context.root.config.state_dir, state_lock); !held)
    context.journal.write(logs::Level::error, logs::EventKind::state_dir, "", held.error().message);
  return {};
}

Result<> start_afresh(const Process& process, Context& context, Supervisor& supervisor, Fd& state_lock) {
  config::Host host = context.surroundings.host;
  host.allow_incomplete = true;
  std::vector<std::string> warnings;
  config::Config config = KUME_TRY(or_status(
      config::load_with_warnings(context.surroundings.runtime_dir.config, host, warnings), kBadInput));
  for (const std::string& line : warnings) {
    context.journal.write(logs::Level::warning, logs::EventKind::config, "", line);
    if (process.warn_caller) process.warn_caller(line);
  }
  const std::string warning = KUME_TRY(or_status(make_state_dir(host, config), kFailed));
  context.surroundings.host.state_dir = host.state_dir;
  KUME_TRY(or_status(hold_state_dir(context, config.state_dir, state_lock), kFailed));
  Duration patience{};
  for (const config::Service& service : config.services)
    patience = std::max(patience, service.policy.stop_timeout);
  if (const size_t count = stop_leftovers(context.pid_table, patience)) {
    context.journal.write(
        logs::Level::warning, logs::EventKind::leftovers, "",
        fmt::format("stopped {} processes that were left when both supervisor and keeper died", count));
  }
  if (!warning.empty()) context.journal.write(logs::Level::warning, logs::EventKind::state_dir, "", warning);
  return supervisor.start(config);
}

// Gives the exit status. An error's `code` is one too.
Result<int> supervise(Process& process, const os::InstanceLock& claim, Purpose purpose,
                      const Supervisor::Started& started) {
  for (;; purpose = Purpose::recover) {
    auto inheritance = KUME_TRY(or_status(keeper::take_over(claim.runtime_dir), kFailed));
    os::PidTable pid_table = KUME_TRY(or_status(os::PidTable::open(claim.runtime_dir.pid_table()), kFailed));
    if (!inheritance && purpose == Purpose::shut_down) {
      stop_leftovers(pid_table, std::chrono::seconds(30));
      os::remove_runtime_dir(claim.runtime_dir);
      return 0;
    }
    Fd state_lock;
    Context context(claim, process.spawner, std::move(pid_table),
                    {describe_host(claim.runtime_dir.config), claim.runtime_dir, process.open_files});
    Supervisor supervisor(context, claim, process.signals, process.command, process.activated);
    if (inheritance) {
      KUME_TRY(adopt(*std::exchange(inheritance, std::nullopt), purpose, context, supervisor, state_lock));
    } else if (const auto begun = start_afresh(process, context, supervisor, state_lock); !begun) {
      if (context.pid_table.entries().empty()) os::remove_runtime_dir(claim.runtime_dir);
      return begun.error();
    }
    const int status = supervisor.run(started);
    if (supervisor.should_start_afresh()) continue;
    os::remove_runtime_dir(claim.runtime_dir);
    return status;
  }
}

int conclude(const Result<int>& result, int error_fd = STDERR_FILENO) {
  if (!result) complain(error_fd, result.error().message);
  return result ? *result : result.error().code;
}

Result<int> claim_and_supervise(const std::string& config, std::vector<Fd> activated, Purpose purpose,
                                const Supervisor::Started& started,
                                std::function<void(const std::string&)> warn_caller = {}) {
  const os::InstanceLock claim = KUME_TRY(or_status(os::lock_instance(config), kFailed));
  Process process = KUME_TRY(or_status(set_up_process(std::move(activated)), kFailed));
  process.warn_caller = std::move(warn_caller);
  std::ignore = ::chdir("/");
  return supervise(process, claim, purpose, started);
}

Result<int> kill_leftovers(const std::string& config) {
  const os::InstanceLock claim = KUME_TRY(or_status(os::lock_instance(config), kFailed));
  os::raise_file_limit();
  os::PidTable pid_table = KUME_TRY(or_status(os::PidTable::open(claim.runtime_dir.pid_table()), kFailed));
  stop_leftovers(pid_table, Duration::zero());
  kill_keeper(claim.runtime_dir);
  os::remove_runtime_dir(claim.runtime_dir);
  return 0;
}

Result<int> resume(const os::InstanceLock& claim) {
  Process process = KUME_TRY(or_status(set_up_process({}), kFailed));
  return supervise(process, claim, Purpose::upgrade, [](const auto&) {});
}

}  // namespace

int run(const std::string& config, bool detach) {
  os::fill_standard_fds();
  auto activated = or_status(take_activated_listeners(), kFailed);
  if (!activated) return conclude(activated.error());
  for (const char* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) ::unsetenv(name);
  if (!detach)
    return conclude(claim_and_supervise(config, *std::move(activated), Purpose::recover, [](const auto&) {}));

  auto detachment = or_status(Detachment::fork(), kFailed);
  if (!detachment) return conclude(detachment.error());
  const auto started = [&](const std::optional<core::Failure>& failure) {
    if (failure) {
      complain(detachment->error_fd(), failure->message, failure->last_lines);
      complain(detachment->error_fd(), "the supervisor is running; see `status`");
    }
    detachment->finish(failure ? kFailed : 0);
  };
  const auto warn = [&](const std::string& line) { complain(detachment->error_fd(), line); };
  const auto result = claim_and_supervise(config, *std::move(activated), Purpose::recover, started, warn);
  const int status = conclude(result, detachment->error_fd());
  if (result) complain(detachment->error_fd(), "everything stopped before start-up had ended; see `events`");
  detachment->finish(status);
  return status;
}

int stop_leftovers(const os::RuntimeDir& runtime_dir, bool kill) {
  // Another user's state is never read with root's powers.
  const auto become_owner = [&]() -> Result<> {
    if (runtime_dir.owner == ::geteuid()) return {};
    if (::geteuid() != 0) return error("only uid {} or root can stop these workers", runtime_dir.owner);
    const os::Account owner = KUME_TRY(os::find_account(std::to_string(runtime_dir.owner), ""));
    KUME_TRY(os::become(owner));
    ::prctl(PR_SET_DUMPABLE, 1);
    return {};
  };
  if (const auto become = or_status(become_owner(), kFailed); !become) return conclude(become.error());
  os::fill_standard_fds();
  ::unsetenv("NOTIFY_SOCKET");
  return conclude(kill ? kill_leftovers(runtime_dir.config)
                       : claim_and_supervise(runtime_dir.config, {}, Purpose::shut_down, [](const auto&) {}));
}

std::optional<int> run_internal(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[0]) == keeper::kProgramName) return keeper::run(argv[1]);
  if (argc == 2 && std::string_view(argv[1]) == kCheckStateArgument) return check_state();
  if (const auto claim = claim_after_upgrade()) return conclude(resume(*claim));
  return std::nullopt;
}

Result<config::Config> load_config(const std::string& config) {
  config::Host host = describe_host(config);
  host.allow_incomplete = true;
  return config::load(config, host);
}

Result<Checked> check_config(const std::string& config) {
  const Surroundings surroundings{describe_host(config), {.config = config}};
  Checked checked;
  checked.config = KUME_TRY(config::load_with_warnings(config, surroundings.host, checked.warnings));
  for (const config::Service& service : checked.config.services) {
    if (const auto found = check_service(service, surroundings, checked.config.state_dir); !found)
      checked.missing.push_back(found.error().message);
  }
  if (const std::string& group = checked.config.control_group; !group.empty()) {
    if (const auto found = os::find_account("", group); !found)
      checked.missing.push_back("control.group: " + found.error().message);
  }
  return checked;
}

}  // namespace kume::daemon
