#pragma once

#include "config/spec.h"
#include "core/state.h"

namespace kume::core {

inline constexpr int kCrashLoop = 5;  // failures in a row
// A program that ends sooner has shown nothing, and replacing it at once would keep a CPU busy.
inline constexpr Duration kShortestRun = std::chrono::milliseconds(100);

bool is_success(const config::Policy& policy, const Exit& exit);
Cause cause_of(const config::Policy& policy, const Exit& exit);

// Whether nothing but its uptime can show that a worker of the service is ready.
bool is_ready_by_uptime(const config::Service& spec);

// Whether the worker did its work and left so as to be replaced, as a queue worker does after some jobs.
// That is no failure. `on_trial` says that a rollout is judging it.
bool is_recycling(const config::Service& spec, const Worker& worker, const Exit& exit, bool on_trial);
// What becomes of such a worker's slot.
RestartState after_recycling(const config::Policy& policy, const Worker& worker, const Exit& exit);

// The wait before a slot's next try. `seed` picks the jitter.
Duration restart_delay(const config::Policy& policy, int failures, uint64_t seed);

// What becomes of a slot whose worker has ended, this end being its `failures`th in a row.
RestartState after_exit(const config::Policy& policy, const Exit& exit, int failures);

// Adds to the slot's recent failures.
void note_failure(Slot& slot, const Exit& exit);
// Two failures within ten minutes, or three if SIGKILL is among their causes. It stays so until it has been
// quiet for three times the longest gap between them, and at least for `backoff.reset`.
bool keeps_failing(const config::Policy& policy, const Slot& slot, TimePoint now);
bool was_killed(const Exit& exit);

}  // namespace kume::core
