#pragma once

#include "runtime/sensors/worker_probes.h"

namespace kume::runtime {

// Looks at a worker's processes through /proc, and emits what it finds.
class Inspector {
 public:
  Inspector(BlockingPool& pool, const WorkerProcesses& processes, const DirectTraffic& traffic,
            const ProxiedTraffic& proxied, const WorkerProbes& probes, EventQueue& events)
      : pool_(pool),
        processes_(processes),
        traffic_(traffic),
        proxied_(proxied),
        probes_(probes),
        events_(events) {}

  void check_library(const WorkerProcess& worker);
  void measure_memory(const WorkerProcess& worker, uint64_t limit);
  // Why it may not be getting ready. `done` is called after the event, or when the search has taken too long.
  void diagnose(const WorkerProcess& worker, const std::vector<std::string>& last_lines,
                std::function<void()> done);

 private:
  BlockingPool& pool_;
  const WorkerProcesses& processes_;
  const DirectTraffic& traffic_;
  const ProxiedTraffic& proxied_;
  const WorkerProbes& probes_;
  EventQueue& events_;
};

// "node (pid 12), sleep (pid 13)", and a count if there are many.
std::string name_processes(const std::vector<pid_t>& pids);

}  // namespace kume::runtime
