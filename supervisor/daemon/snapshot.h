#pragma once

#include "control/backend.h"
#include "daemon/schedules.h"
#include "daemon/workers.h"

namespace kume::daemon {

// Everything but the supervisor's own `state`.
control::Snapshot take_snapshot(const Context& context, const Workers& workers, const Sockets& sockets,
                                const Schedules& schedules, const control::Scope& scope);

}  // namespace kume::daemon
