#pragma once

#include "config/spec.h"
#include "core/state.h"

namespace kume::core {

inline constexpr int kCrashLoop = 5;  // failures in a row

bool is_success(const config::Policy& policy, const Exit& exit);

// The wait before a slot's next try. `seed` picks the jitter.
Duration restart_delay(const config::Policy& policy, int failures, uint64_t seed);

// What becomes of a slot whose worker has ended, this end being its `failures`th in a row.
Vacancy after_exit(const config::Policy& policy, const Exit& exit, int failures);

}  // namespace kume::core
