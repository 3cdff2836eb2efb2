#pragma once

#include <map>
#include <memory>

#include "common/blocking_pool.h"
#include "core/exit.h"
#include "keeper/link.h"
#include "os/pid_table.h"
#include "runtime/process/release.h"
#include "runtime/process/sweeper.h"

namespace kume::runtime {

core::Ending ending_from(int wait_status);

// Short-lived children: hooks, `exec` probes and the check before an upgrade. Each has a time limit, and
// leaves no descendant. They are not handed to the next supervisor, which ends them.
class HelperProcesses {
 public:
  struct Request {
    std::string key;  // for the BlockingPool, on which `make` runs
    std::function<Result<os::SpawnRequest, StartError>()> make;
    Duration timeout{};
    std::string input;
    std::optional<std::pair<std::string, int>> log_as;  // the service and slot whose log gets its output
    std::function<void(const std::optional<core::Ending>& failure)> done;  // always called later
  };

  HelperProcesses(EventLoop& loop, BlockingPool& pool, os::Spawner& spawner, const os::PidTable& pid_table,
                  keeper::Link& keeper, Sweeper& sweeper);

  // Gives its id.
  uint32_t run(Request request);
  os::Tag tag(uint32_t id) const { return pid_table_.tag(id); }
  // False if the pid is not a helper's.
  bool reaped(pid_t pid, int status);
  void cancel(uint32_t id, core::Ending why = core::ending::Cancelled{});
  void cancel_all();
  bool empty() const { return helpers_.empty(); }

 private:
  struct Helper {
    Request request;
    BlockingPool::Job lookup;
    std::unique_ptr<os::Child> child;  // until it is reaped
    os::NamedFds output;
    std::optional<Timer> timer;
    std::optional<core::Ending> failure;
  };

  Result<> spawn(uint32_t id, os::SpawnRequest request);
  void finish(uint32_t id);

  EventLoop& loop_;
  BlockingPool& pool_;
  os::Spawner& spawner_;
  const os::PidTable& pid_table_;
  keeper::Link& keeper_;
  Sweeper& sweeper_;
  uint32_t next_id_ = 0;
  std::map<uint32_t, Helper> helpers_;
  std::map<pid_t, uint32_t> by_pid_;
};

// For Request::make: `command` as the release's own processes are run, with `adjust` applied to its
// environment.
Result<os::SpawnRequest, StartError> helper_request(const Invocation& invocation,
                                                    const config::Command& command,
                                                    const std::function<void(config::Environment&)>& adjust);

}  // namespace kume::runtime
