#pragma once

#include "monitor/history.h"
#include "net/exchange.h"

namespace kume::monitor {

// GET /api/history. `is_running` says whether a name is that of one of the cluster's services.
void send_history(net::Exchange& exchange, History& history,
                  const std::function<bool(const std::string&)>& is_running);
// GET /api/history/events.
void send_past_events(net::Exchange& exchange, History& history);

}  // namespace kume::monitor
