#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "api/status.h"

namespace kume::server {

// Measures workers when it is asked, on the asking thread.
class UsageMeter {
 public:
  // Fills in the usage of each service and worker.
  void measure(api::Status& status);

 private:
  struct WorkerSample {
    double cpu_percent = 0;
    uint64_t rss_bytes = 0;
    uint64_t requests = 0;
    std::optional<TimePoint> sampled;
    std::map<int, Duration> cpu;  // by pid
  };
  struct ServiceTotals {
    Duration cpu{};
    uint64_t requests = 0;
    std::unordered_map<uint64_t, WorkerSample> workers;  // by tag
  };
  // Gives the CPU time used since the previous sample.
  static Duration sample(const api::WorkerStatus& worker, const std::vector<int>& tree, WorkerSample& last);

  std::mutex mutex_;
  std::map<std::string, ServiceTotals> services_;
};

}  // namespace kume::server
