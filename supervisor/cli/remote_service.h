#pragma once

#include "api/client.h"
#include "cli/arguments.h"
#include "runtime/service_setup.h"

namespace kume::cli {

// One service, as its supervisor has it.
struct RemoteService {
  api::ServiceStatus status;
  runtime::ServiceSetup setup;
};

// The one that the first operand names.
api::ClientResult<RemoteService> fetch_service(const Arguments& arguments);

// Makes this process the supervisor's user for good, if it is not already. What another user's supervisor
// says is never acted on with root's rights.
Result<> become_supervisors_user(const runtime::ServiceSetup& setup);

// Fills in `release` for a service that has not been started. The service's own program need not exist.
Result<> complete_release(runtime::ServiceSetup& setup, bool dry_run);

}  // namespace kume::cli
