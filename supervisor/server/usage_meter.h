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
    Duration cgroup_cpu{};
    std::optional<api::ResourceUsage> resources;
  };
  struct ServiceTotals {
    Duration cpu{};
    api::Milliseconds throttled{};
    uint64_t tasks_refused = 0;
    uint64_t requests = 0;
    std::unordered_map<uint64_t, WorkerSample> workers;  // by tag
  };
  // Adds to the totals what was used since the previous sample.
  static void sample(const api::WorkerStatus& worker, const std::vector<int>& tree, WorkerSample& last,
                     ServiceTotals& totals);

  std::mutex mutex_;
  std::map<std::string, ServiceTotals> services_;
};

}  // namespace kume::server
