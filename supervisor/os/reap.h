#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/clock.h"

namespace kume::os {

struct Reaped {
  pid_t pid = 0;
  int status = 0;
  uint64_t peak_rss_bytes = 0;  // of the largest among it and the descendants that it has waited for
  Duration charged_cpu{};       // as RLIMIT_CPU counts it; read only after SIGKILL
};

// Reaps this child, or with -1 any, if it has ended. It never waits.
std::optional<Reaped> reap_child(pid_t which);

}  // namespace kume::os
