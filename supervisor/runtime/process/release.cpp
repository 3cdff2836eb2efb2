#include "runtime/process/release.h"

#include <algorithm>

#include "common/file.h"
#include "config/shell_line.h"
#include "deploys/commit.h"
#include "preloader/obstacles.h"
#include "proxy/certificates.h"
#include "proxy/choice.h"
#include "proxy/service.h"
#include "runtime/process/sandbox_paths.h"

namespace kume::runtime {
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

Result<os::ListenerOptions> options_for(const config::Listen& listen, const Release& release) {
  os::ListenerOptions options{.address = listen.address,
                              .backlog = listen.backlog,
                              .mode = listen.mode.value_or(0660),
                              .uid = release.uid(),
                              .gid = release.gid()};
  if (listen.owner.empty()) return options;
  const size_t colon = std::min(listen.owner.find(':'), listen.owner.size());
  const auto owner = os::find_account(listen.owner.substr(0, colon),
                                      listen.owner.substr(std::min(colon + 1, listen.owner.size())));
  if (!owner) return error("the owner of {}: {}", listen.address.text(), owner.error().message);
  if (colon > 0) options.uid = owner->uid;
  options.gid = owner->gid;
  return options;
}

os::CgroupLimits limits_of(const config::Resources& resources) {
  return {resources.memory, resources.millicores, resources.tasks};
}

}  // namespace

Result<> check_enforceable(const config::Process& process) {
  if (process.resources) KUME_TRY(os::check_cgroups(limits_of(*process.resources)));
  return process.sandbox ? os::check_sandbox() : Result<>();
}

Result<Release, StartError> resolve_release(const config::Service& spec, const HostInfo& host, bool dry_run) {
  Release release{.service = spec.name, .process = spec.process};
  KUME_TRY(check_enforceable(spec.process));
  release.files = KUME_TRY(config::read_env_files(spec.process, host.host.environment));
  if (config::is_incomplete(spec)) return error("its env file was missing when it was loaded; use `reload`");
  if (spec.name == config::kProxyService) KUME_TRY(proxy::check_haproxy(proxy::find_haproxy(host.host)));
  KUME_TRY(proxy::check_certificates(spec.process));
  release.account = KUME_TRY(account_for(spec.process));
  release.state_dir = dry_run ? host.state_dir + "/services/" + spec.name
                              : KUME_TRY(make_service_dir(host, spec.name, release.account));
  // The service's own directory may not be there yet, so a dry run uses /.
  if (dry_run && !path_exists(release.state_dir)) release.state_dir = "/";
  const Invocation invocation(release, host, 0, 0);
  const std::string dir = KUME_TRY(config::expand(spec.process.dir, invocation.variables()));
  const auto arguments = KUME_TRY(config::arguments(spec.process.command, invocation.variables()));
  const auto environment = KUME_TRY(invocation.environment());
  release.location = KUME_TRY(locate(dir, arguments[0], search_path(environment)));
  release.program = hold_program(release.location);
  if (release.location.dir != dir) release.link = deploys::find_link(dir, host.runtime_dir.config);
  if (spec.process.sandbox) KUME_TRY(check_sandbox_paths(*spec.process.sandbox));
  release.commit = deploys::find_commit(release.root());
  release.loads_library = spec.process.listen.empty() || preloader::can_load_library(release.location.file);
  if (spec.process.pass == config::Pass::proxy) {
    release.passes_port = proxy::passes_port(release.location.file, arguments, spec.process);
    return release;  // the proxy has its listeners
  }
  for (const config::Listen& listen : spec.process.listen)
    release.listeners.push_back(KUME_TRY(options_for(listen, release)));
  return release;
}

Invocation::Invocation(const Release& release, const HostInfo& host, int slot, std::optional<int> peer,
                       std::optional<uint16_t> port)
    : release_(release),
      host_(host),
      provided_{{"KUME_BIN", host.host.kume_bin()},
                {"KUME_CONFIG", host.runtime_dir.config},
                {"KUME_SERVICE", release.service},
                {"KUME_WORKER", std::to_string(slot)},
                {"KUME_STATE_DIR", release.state_dir},
                {"KUME_PEERS", host.runtime_dir.peer_table(release.service)}} {
  if (peer) provided_["KUME_PEER"] = std::to_string(*peer);
  const auto& listen = release.process.listen;
  const auto tcp =
      std::ranges::find_if(listen, [](const config::Listen& each) { return !each.address.is_unix(); });
  if (tcp != listen.end()) provided_["PORT"] = std::to_string(tcp->address.port);
  if (release.process.pass == config::Pass::proxy && (port || tcp == listen.end()))
    provided_["PORT"] = std::to_string(port.value_or(0));
  if (release.account && !release.process.user.empty()) {
    provided_["HOME"] = release.account->home;
    provided_["USER"] = provided_["LOGNAME"] = release.account->name;
  }
}

Result<config::Environment> Invocation::environment() const {
  // A container's environment is meant for its programs, whichever user they run as.
  const bool keep_secrets = release_.uid() != ::geteuid() && !host_.host.is_init;
  config::Environment given = KUME_TRY(config::environment(release_.process, variables(), keep_secrets));
  if (release_.process.sandbox && !release_.process.env.contains("TMPDIR") &&
      !release_.files.contains("TMPDIR"))
    given["TMPDIR"] = temporary_dir(release_, host_);
  return given;
}

// The release's own directory and program, while they exist; after that, whatever the names lead to.
Result<Target, StartError> Invocation::find(const config::Command& command, bool keep_original) const {
  const std::string word = KUME_TRY(config::arguments(command, variables()))[0];
  const std::string dir = KUME_TRY(config::expand(release_.process.dir, variables()));
  const Location& pinned = release_.location;
  const bool same_dir = dir == pinned.named_dir && path_exists(pinned.dir);
  const bool same_program = dir == pinned.named_dir && word == pinned.word;
  Target target;
  if (same_program && keep_original && is_replaced(pinned, release_.program)) {
    target = {same_dir ? pinned.dir : dir, pinned.path, word, true};
  } else if (same_program && same_dir && path_exists(pinned.file)) {
    target = target_at(pinned);
  } else {
    const config::Environment given = KUME_TRY(environment());
    target = target_at(KUME_TRY(locate(same_dir ? pinned.dir : dir, word, search_path(given))));
  }
  const deploys::Link& link = release_.link;
  target.link_moved = same_dir && !link.path.empty() && real_path(link.path) != link.target;
  if (release_.process.sandbox)
    target.sandbox = std::make_shared<const os::Sandbox>(KUME_TRY(make_sandbox(release_, host_, target)));
  return target;
}

Result<Target, StartError> Invocation::find_for_worker(os::Tag tag, bool keep_original) const {
  Target target = KUME_TRY(find(release_.process.command, keep_original));
  if (const auto& resources = release_.process.resources) {
    const std::string name = release_.service + "." + provided_.at("KUME_WORKER");
    target.cgroup = KUME_TRY(os::Cgroup::create(name, tag, limits_of(*resources)));
  }
  return target;
}

void Invocation::set_target(os::SpawnRequest& request, Target target) const {
  if (target.link_moved) {
    const auto pin = [&](std::string& text) {
      text = deploys::bypass_link(std::move(text), release_.link, release_.link.target);
    };
    std::ranges::for_each(request.arguments, pin);
    for (auto& [name, value] : request.environment) {
      if (!provided_.contains(name)) pin(value);
    }
  }
  request.sandbox = std::move(target.sandbox);
  request.cgroup = std::move(target.cgroup);
  request.dir = std::move(target.dir);
  request.program = std::move(target.path);
  request.arguments[0] = std::move(target.name);
  if (target.held) request.program_fd = release_.program.get();
  if (request.environment.contains("PWD") && !release_.process.env.contains("PWD"))
    request.environment["PWD"] = request.dir;
}

Result<os::SpawnRequest> Invocation::request(const config::Command& command) const {
  const config::Process& process = release_.process;
  os::SpawnRequest request{
      .fds = {-1, -1, -1}, .account = release_.account, .umask = process.umask, .nice = process.nice};
  request.arguments = KUME_TRY(config::arguments(command, variables()));
  if (command.shell) request.arguments.back() = config::exec_last_command(command.line);
  request.environment = KUME_TRY(environment());
  if (std::ranges::count(process.limits, RLIMIT_NOFILE, &config::Limit::resource) == 0) {
    request.limits.push_back({RLIMIT_NOFILE, host_.open_files});
  }
  for (const config::Limit& limit : process.limits)
    request.limits.push_back({limit.resource, {limit.soft, limit.hard}});
  return request;
}

}  // namespace kume::runtime
