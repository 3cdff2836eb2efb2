#include "daemon/release.h"

#include <algorithm>

#include "config/shell_line.h"

namespace kume::daemon {
namespace {

std::string search_path(const config::Environment& environment) {
  const auto path = environment.find("PATH");
  return path != environment.end() ? path->second
                                   : "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
}

Result<std::optional<os::Account>> account_for(const config::Process& process) {
  if (process.user.empty() && process.group.empty()) return std::optional<os::Account>();
  os::Account account = KUME_TRY(os::find_account(process.user, process.group));
  if (::geteuid() == 0) return std::optional(std::move(account));
  if (account.uid == ::geteuid() && (process.group.empty() || account.gid == ::getegid()))
    return std::optional<os::Account>();
  return error("only a supervisor that runs as root can change the user or group");
}

Result<Release> resolve(const config::Service& spec, const Surroundings& surroundings,
                        const StateDirSource& state_dir) {
  Release release{.spec = spec};
  release.files = KUME_TRY(config::read_env_files(spec.process, surroundings.host.environment));
  if (config::is_incomplete(spec)) return error("its env file was missing when it was loaded; use `reload`");
  release.account = KUME_TRY(account_for(spec.process));
  release.state_dir = KUME_TRY(state_dir(release.account ? &*release.account : nullptr));
  const Invocation invocation(release, surroundings, 0, 0);
  const std::string dir = KUME_TRY(config::expand(spec.process.dir, invocation.variables()));
  const auto arguments = KUME_TRY(config::arguments(spec.process.command, invocation.variables()));
  const auto environment = KUME_TRY(invocation.environment());
  release.location = KUME_TRY(locate(dir, arguments[0], search_path(environment)));
  release.program = hold_program(release.location);
  return release;
}

}  // namespace

Result<Release> resolve_release(const config::Service& spec, const Surroundings& surroundings,
                                const StateDirSource& state_dir) {
  auto release = resolve(spec, surroundings, state_dir);
  if (!release) return error("{}: {}", spec.name, release.error().message);
  return release;
}

Result<> check_service(const config::Service& spec, const Surroundings& surroundings,
                       const std::string& state_dir) {
  // The service's own directory may not be there yet, so another stands in for it.
  const std::string own = state_dir + "/services/" + spec.name;
  const auto existing = [&](const os::Account*) {
    return Result<std::string>(::access(own.c_str(), F_OK) == 0 ? own : "/");
  };
  KUME_TRY(resolve_release(spec, surroundings, existing));
  return {};
}

Invocation::Invocation(const Release& release, const Surroundings& surroundings, int slot,
                       std::optional<int> peer)
    : release_(release),
      surroundings_(surroundings),
      provided_{{"KUME_BIN", surroundings.host.bin_dir},
                {"KUME_CONFIG", surroundings.runtime_dir.config},
                {"KUME_SERVICE", release.spec.name},
                {"KUME_WORKER", std::to_string(slot)},
                {"KUME_STATE_DIR", release.state_dir},
                {"KUME_PEERS", surroundings.runtime_dir.peer_table(release.spec.name)}} {
  if (peer) provided_["KUME_PEER"] = std::to_string(*peer);
  const auto& listen = release.spec.process.listen;
  const auto tcp =
      std::ranges::find_if(listen, [](const config::Listen& each) { return !each.address.is_unix(); });
  if (tcp != listen.end()) provided_["PORT"] = std::to_string(tcp->address.port);
  if (release.account && !release.spec.process.user.empty()) {
    provided_["HOME"] = release.account->home;
    provided_["USER"] = provided_["LOGNAME"] = release.account->name;
  }
}

Result<config::Environment> Invocation::environment() const {
  // A container's environment is meant for its programs, whichever user they run as.
  const bool keep_secrets = release_.uid() != ::geteuid() && !surroundings_.host.is_init;
  return config::environment(release_.spec.process, variables(), keep_secrets);
}

Result<os::SpawnRequest> Invocation::request(const config::Command& command, config::Environment environment,
                                             bool original) const {
  const config::Process& process = release_.spec.process;
  os::SpawnRequest request{.account = release_.account ? &*release_.account : nullptr,
                           .umask = process.umask,
                           .nice = process.nice};
  request.arguments = KUME_TRY(config::arguments(command, variables()));
  if (command.shell) request.arguments.back() = config::exec_last_command(command.line);
  const std::string dir = KUME_TRY(config::expand(process.dir, variables()));

  // The release's own directory and program, while they exist; after that, whatever the names lead to.
  const Location& pinned = release_.location;
  const bool same_dir = dir == pinned.named_dir && ::access(pinned.dir.c_str(), F_OK) == 0;
  const bool same_program = dir == pinned.named_dir && request.arguments[0] == pinned.word;
  if (same_program && original && is_replaced(pinned, release_.program)) {
    request.program = pinned.path;
    request.program_fd = release_.program.get();
    request.dir = same_dir ? pinned.dir : dir;
  } else {
    const Location location =
        same_program && still_exists(pinned)
            ? pinned
            : KUME_TRY(locate(same_dir ? pinned.dir : dir, request.arguments[0], search_path(environment)));
    Executable executable = executable_at(location);
    request.program = std::move(executable.path);
    request.arguments[0] = std::move(executable.name);
    request.dir = location.dir;
  }

  if (environment.contains("PWD") && !process.env.contains("PWD")) environment["PWD"] = request.dir;
  request.environment = std::move(environment);
  if (std::ranges::count(process.limits, RLIMIT_NOFILE, &config::Limit::resource) == 0) {
    request.limits.push_back({RLIMIT_NOFILE, surroundings_.open_files});
  }
  for (const config::Limit& limit : process.limits)
    request.limits.push_back({limit.resource, {limit.soft, limit.hard}});
  return request;
}

}  // namespace kume::daemon
