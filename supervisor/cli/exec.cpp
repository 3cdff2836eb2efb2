#include <unistd.h>

#include "cli/actions.h"
#include "cli/output.h"
#include "cli/own_session.h"
#include "cli/remote_service.h"
#include "common/environment.h"
#include "config/templates.h"

namespace kume::cli {
namespace {

// As a shell's.
constexpr auto kCannotExecute = static_cast<ExitStatus>(126);
constexpr auto kNotFound = static_cast<ExitStatus>(127);

// systemd may have given the supervisor a higher hard limit than the caller can take.
void fit_to_own_limit(os::ResourceLimit& limit) {
  const auto resource = static_cast<decltype(RLIMIT_NOFILE)>(limit.resource);
  rlimit own{};
  ::getrlimit(resource, &own);
  const rlimit raised{own.rlim_cur, limit.value.rlim_max};
  if (raised.rlim_max > own.rlim_max && ::setrlimit(resource, &raised) != 0)
    limit.value = {std::min(limit.value.rlim_cur, own.rlim_max), own.rlim_max};
}

// Returns only on failure.
Result<std::monostate, StartError> become_command(runtime::ServiceSetup& setup,
                                                  const std::vector<std::string>& words) {
  const config::Process& process = setup.release ? setup.release->process : setup.spec.process;
  const uid_t user = process.user.empty() ? ::geteuid() : KUME_TRY(os::find_account(process.user, "")).uid;
  if (user != ::geteuid() || setup.host.runtime_dir.owner != ::geteuid()) KUME_TRY(continue_in_own_session());
  KUME_TRY(become_supervisors_user(setup));
  KUME_TRY(complete_release(setup, false));

  config::Command command;
  for (const std::string& word : words) command.words.push_back(config::literal(word));
  const runtime::Invocation invocation(*setup.release, setup.host, 0);
  os::SpawnRequest request = KUME_TRY(invocation.request(command));
  invocation.set_target(request, KUME_TRY(invocation.find(command)));
  if (!request.umask) request.umask = setup.umask;
  for (os::ResourceLimit& limit : request.limits) fit_to_own_limit(limit);
  for (const char* name : {"TERM", "COLORTERM"}) {
    if (!environment(name).empty()) request.environment[name] = environment(name);
  }
  return os::execute(std::move(request));
}

}  // namespace

ExitStatus exec(const Arguments& arguments) {
  api::ClientResult<RemoteService> service = fetch_service(arguments);
  if (!service) return fail(service.error());
  if (!service->setup.has_variables) {
    return fail(
        ExitStatus::failed,
        "exec is for the supervisor's user and root; control.group gives no right to act as a service");
  }
  const StartError failure =
      become_command(service->setup, {arguments.operands.begin() + 1, arguments.operands.end()}).error();
  using enum StartError::Step;
  if (failure.step == find_program || (failure.step == execute && failure.code == ENOENT))
    return fail(kNotFound, failure.message);
  return fail(failure.step == execute ? kCannotExecute : ExitStatus::failed, failure.message);
}

}  // namespace kume::cli
