#pragma once

#include <string>

#include "probes/dial.h"
#include "probes/prober.h"

namespace kume::probes {

// Where a probe goes, and what it says there.
struct Target {
  Address address;
  std::string request;  // empty for `tcp`
};

// It may wait for a name server.
Result<Target> http_target(const Request& request);

// The status of the final response. ETIMEDOUT at the deadline.
Result<int> read_status(int socket, const Waiter& waiter, TimePoint deadline);

// Takes in the rest of the response, within bounds, as closing on it would show the server a reset.
void discard_rest(int socket, const Waiter& waiter);

}  // namespace kume::probes
