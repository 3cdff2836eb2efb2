#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/context.h"
#include "daemon/sweeper.h"

namespace kume::daemon {

// "exited with code 3" and the like, from a wait status.
core::Exit exit_from(int status);

// A file in memory with this content, for a child's stdin or stdout.
Result<Fd> memory_file(std::string_view content = {});

// Short-lived children: hooks, `exec` probes and the check before an upgrade. Each has a time limit, and
// leaves no descendant. They are not handed to the next supervisor, which ends them.
class Errands {
 public:
  // Told why it failed, or nothing.
  using Done = std::function<void(const std::optional<std::string>& failure)>;
  struct LogAs {
    std::string service;
    int slot = 0;
  };

  Errands(Context& context, Sweeper& sweeper);

  // `done` is called later, unless this fails. With `log_as`, its output goes to that service's log.
  Result<uint32_t> run(os::SpawnRequest request, Duration timeout, Done done,
                       const std::optional<LogAs>& log_as = {});
  // False if the pid is not an errand's.
  bool reaped(pid_t pid, int status);
  // Ends the one that `run` gave this id, if it still runs.
  void cancel(uint32_t id);
  void kill_all();
  bool empty() const { return running_.empty(); }

 private:
  struct Errand {
    uint32_t id = 0;
    Done done;
    std::optional<std::string> failure;
    std::vector<Fd> pipes;
    std::optional<Timer> timeout;
  };

  Context& context_;
  Sweeper& sweeper_;
  uint32_t next_id_ = 0;
  std::map<pid_t, std::shared_ptr<Errand>> running_;
};

}  // namespace kume::daemon
