#include "cli/remote_service.h"

#include <unistd.h>

#include "cli/remote.h"
#include "config/text.h"

namespace kume::cli {

api::ClientResult<RemoteService> fetch_service(const Arguments& arguments) {
  const api::Client client = KUME_TRY(find_supervisor(arguments));
  const std::string& glob = arguments.operands[0];
  api::Status status = KUME_TRY(client.status("/api/status?service=" + api::query_value(glob)));
  if (status.services.size() != 1) {
    std::vector<std::string> names;
    names.reserve(status.services.size());
    for (const api::ServiceStatus& service : status.services) names.push_back(service.name);
    return api::bad_request(
        error("{} is ambiguous; name one of: {}", config::quote(glob), config::join(names, ", ")));
  }
  const auto answer = client.get("/api/setup?service=" + api::query_value(status.services[0].name));
  if (!answer && answer.error().kind == api::ClientError::Kind::bad_request)
    return error("the supervisor is Kume {}, which cannot do this; `upgrade` it", status.supervisor.version);
  if (!answer) return answer.error();
  RemoteService service{std::move(status.services[0]), KUME_TRY(runtime::decode_setup(*answer))};
  service.setup.host.runtime_dir = client.runtime_dir();
  return service;
}

Result<> become_supervisors_user(const runtime::ServiceSetup& setup) {
  const uid_t owner = setup.host.runtime_dir.owner;
  if (owner == ::geteuid()) return {};
  return os::become(KUME_TRY(os::find_account(std::to_string(owner), "")));
}

Result<> complete_release(runtime::ServiceSetup& setup, bool dry_run) {
  if (setup.release) return {};
  config::Service spec = setup.spec;
  if (!config::is_incomplete(spec)) spec.process.command = {.words = {"/bin/sh"}};
  spec.process.resources.reset();  // only workers get a cgroup
  if (dry_run) spec.process.sandbox.reset();
  auto release = runtime::resolve_release(spec, setup.host, dry_run);
  if (!release) return Error{release.error().message};
  setup.release = *std::move(release);
  setup.release->process.command = setup.spec.process.command;
  return {};
}

}  // namespace kume::cli
