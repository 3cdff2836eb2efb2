#pragma once

#include <map>
#include <string>

#include "common/address.h"
#include "control/client.h"

namespace kume::drill {

// What the supervisor says of the service under test.
struct Subject {
  std::string state;
  std::optional<Address> listener;  // the first that is declared as HTTP, else the first
  bool http = false;
  bool respawns = false;
  bool steady = false;       // every wanted worker is ready, and no rollout is under way
  std::map<int, int> ready;  // pids, by slot
};

// The error's code is control::kBadRequest if there is no such service.
Result<Subject> observe(const control::Client& client, const std::string& service);

}  // namespace kume::drill
