#include "core/restart_policy.h"

#include <algorithm>
#include <cmath>
#include <csignal>

namespace kume::core {

bool is_success(const config::Policy& policy, const Exit& exit) {
  const auto* exited = std::get_if<ending::Code>(&exit.how);
  return exited != nullptr && std::ranges::count(policy.success_codes, exited->code) > 0;
}

Cause cause_of(const config::Policy& policy, const Exit& exit) {
  if (exit.is<ending::TimedOut>()) return Cause::start_timeout;
  if (exit.is<ending::FailedProbe>() || exit.is<ending::Unresponsive>()) return Cause::health;
  if (exit.is<ending::MissedWatchdog>() || exit.is<ending::TriggeredWatchdog>()) return Cause::watchdog;
  if (exit.is<ending::TooMuchMemory>() || exit.is<ending::OutOfMemory>()) return Cause::memory;
  if (exit.is<ending::LostListener>() || exit.is<ending::PortTaken>()) return Cause::listener;
  return is_success(policy, exit) ? Cause::exit : Cause::crash;
}

bool is_ready_by_uptime(const config::Service& spec) {
  return spec.process.ready == config::Ready::automatic && spec.process.listen.empty();
}

bool is_recycling(const config::Service& spec, const Worker& worker, const Exit& exit, bool on_trial) {
  const config::Policy& policy = spec.policy;
  if (!is_success(policy, exit) || policy.restart != config::Restart::always || policy.oneshot ||
      exit.daemonized) {
    return false;
  }
  const bool ran = exit.at - worker.started >= kShortestRun;
  const auto* ready = std::get_if<Ready>(&worker.phase);
  if (ready == nullptr) return ran && is_ready_by_uptime(spec);
  if (!on_trial) return true;
  return ran && (spec.process.listen.empty() || exit.at - ready->since >= policy.min_uptime);
}

RestartState after_recycling(const config::Policy& policy, const Worker& worker, const Exit& exit) {
  const TimePoint due = std::max(exit.at + policy.restart_delay, worker.started + kShortestRun);
  return due > exit.at ? RestartState(Backoff{due}) : RestartNow{};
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

RestartState after_exit(const config::Policy& policy, const Exit& exit, int failures) {
  const bool success = is_success(policy, exit);
  if (policy.restart == config::Restart::never) return NoRestart{success};
  if (success && (policy.restart == config::Restart::on_failure || policy.oneshot)) return NoRestart{true};
  // A job that may have done its work is not run twice.
  if (policy.oneshot && exit.is<ending::Unknown>()) return NoRestart{false};
  if (policy.backoff.max_restarts && failures > *policy.backoff.max_restarts) return NoRestart{false};
  const Duration delay = restart_delay(policy, failures, exit.worker + exit.at.time_since_epoch().count());
  if (delay == Duration::zero()) return RestartNow{};
  return Backoff{exit.at + delay};
}

bool was_killed(const Exit& exit) {
  const auto* signalled = std::get_if<ending::Signal>(&exit.how);
  return signalled != nullptr && signalled->signal == SIGKILL;
}

void note_failure(Slot& slot, const Exit& exit) {
  auto& recent = slot.recent_failures;
  std::erase_if(recent,
                [&](const RecentFailure& each) { return exit.at - each.at > std::chrono::minutes(10); });
  recent.push_back({exit.at, was_killed(exit)});
  if (recent.size() > 3) recent.erase(recent.begin());
}

bool keeps_failing(const config::Policy& policy, const Slot& slot, TimePoint now) {
  const auto& recent = slot.recent_failures;
  if (recent.size() < 3 && std::ranges::count(recent, false, &RecentFailure::killed) < 2) return false;
  Duration quiet = policy.backoff.reset;
  for (size_t i = 1; i < recent.size(); ++i) quiet = std::max(quiet, 3 * (recent[i].at - recent[i - 1].at));
  return now - recent.back().at <= quiet;
}

}  // namespace kume::core
