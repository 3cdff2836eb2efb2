#pragma once

#include "common/clock.h"
#include "routes/proxies.h"

namespace kume::routes {

inline constexpr uint64_t kLeastPasswordCost = 4;
inline constexpr uint64_t kMostPasswordCost = 18;

// The library's rules for members.
struct Policy {
  Duration login_lifetime = std::chrono::hours(12);
  Duration hold_lifetime = std::chrono::minutes(15);
  uint64_t password_cost = 14;  // log2 of scrypt's N
  Duration attempt_window = std::chrono::minutes(1);
  uint64_t member_attempts = 10;
  uint64_t client_attempts = 120;
  Proxies proxies;
};

}  // namespace kume::routes
