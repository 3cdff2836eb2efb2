#pragma once

#include "daemon/schedules.h"
#include "daemon/workers.h"
#include "server/backend.h"

namespace kume::daemon {

// Everything but the supervisor's own `state`.
api::Status take_snapshot(const Context& context, const Workers& workers, const Sockets& sockets,
                          const Schedules& schedules, const server::Scope& scope);

}  // namespace kume::daemon
