#include "core/restart_policy.h"

#include <algorithm>
#include <cmath>

namespace kume::core {

bool is_success(const config::Policy& policy, const Exit& exit) {
  return exit.kind == Exit::Kind::code && std::ranges::count(policy.success_codes, exit.value) > 0;
}

Duration restart_delay(const config::Policy& policy, int failures, uint64_t seed) {
  if (failures <= 1) return policy.restart_delay;
  constexpr double kSpread = 0.25;
  const auto least = static_cast<double>(policy.backoff.min.count());
  const auto most = static_cast<double>(policy.backoff.max.count());
  // The base stays below the cap, so that slots at the cap still spread out.
  const double base =
      std::max(least, std::min(std::ldexp(least, std::min(failures - 2, 60)), most / (1 + kSpread)));
  const double jitter = static_cast<double>(seed * 0x9E3779B97F4A7C15 >> 48) / 65536;
  const Duration delay(static_cast<int64_t>(std::min(most, base * (1 + kSpread * jitter))));
  return std::max(delay, policy.restart_delay);
}

Vacancy after_exit(const config::Policy& policy, const Exit& exit, int failures) {
  const bool success = is_success(policy, exit);
  if (policy.restart == config::Restart::never) return Rest{success};
  if (success && (policy.restart == config::Restart::on_failure || policy.oneshot)) return Rest{true};
  // A job that may have done its work is not run twice.
  if (policy.oneshot && exit.kind == Exit::Kind::unknown) return Rest{false};
  if (policy.backoff.max_restarts && failures > *policy.backoff.max_restarts) return Rest{false};
  const Duration delay = restart_delay(policy, failures, exit.worker + exit.at.time_since_epoch().count());
  if (delay == Duration::zero()) return Fill{};
  return Backoff{exit.at + delay};
}

}  // namespace kume::core
