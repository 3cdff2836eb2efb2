#pragma once

#include "api/monitor.h"
#include "server/access.h"

namespace kume::monitor {

// Why a client of `status.listen` may not have what it asks for; nothing if it may.
std::optional<server::Refusal> check_access(const api::MonitorSettings& settings,
                                            const net::Exchange& request, server::AccessLevel needed);

}  // namespace kume::monitor
