#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/spec.h"
#include "os/reap.h"

namespace kume::runtime {

// What the kernel tells of a worker that has ended.
struct ExitUsage {
  uint64_t peak_rss_bytes = 0;
  std::string limit;  // that killed it: "limits.cpu", "limits.fsize", "system_memory"; or empty
};

// Tells from a worker's wait status and usage which limit killed it.
class ExitUsageReader {
 public:
  ExitUsage read(const os::Reaped& child, const std::vector<config::Limit>& limits);

 private:
  static uint64_t count_oom_kills();

  uint64_t oom_kills_ = count_oom_kills();  // as many as have been put down to a worker
};

}  // namespace kume::runtime
