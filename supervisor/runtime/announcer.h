#pragma once

#include <deque>

#include "core/cluster.h"
#include "runtime/clients.h"
#include "runtime/process/worker_processes.h"
#include "runtime/releases.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// Puts the lifecycle's reports and outcomes into words, for the event log and for clients, in their order.
// Each must be added before the next step, as it is read together with the state.
class Announcer {
 public:
  Announcer(EventLoop& loop, const core::Services& services, const WorkerProcesses& processes,
            const Releases& releases, EventLog& log, Clients& clients);

  void add(const core::Report& report);
  void add(const core::action::Finish& finish);
  // Calls `task` in its turn.
  void then(std::function<void()> task) { queue_.push_back({std::move(task)}); }
  // A crash is announced with the pid of its replacement, so it waits a moment for that, unless `at_once`.
  void flush(bool at_once = false);
  // Tells the clients whose commands have ended. Call it once the effects are complete and saved.
  void answer();
  bool idle() const { return queue_.empty() && answers_.empty(); }

 private:
  struct Item {
    std::function<void()> task;
    core::WorkerId awaited = 0;
    TimePoint until;
  };

  void add_loss(const core::WorkerRef& worker, const core::report::Lost& lost);
  // Of a rollout: `before`, the generation with the name of its release, and `after`.
  void add_stage(const std::string& service, logs::Level level, logs::EventKind kind,
                 const std::string& before, int generation, const std::string& after = "",
                 const core::Ending* how = nullptr);
  // With an ending, the text is followed by its reason, and then by `rest`.
  logs::Event event(const core::WorkerRef& about, logs::Level level, logs::EventKind kind,
                    const std::string& text, const core::Ending* how = nullptr,
                    const std::string& rest = "") const;
  std::optional<int> pid_of(core::WorkerId id) const;
  std::string uptime(const core::WorkerRef& worker) const;

  const core::Services& services_;
  const WorkerProcesses& processes_;
  const Releases& releases_;
  EventLog& log_;
  Clients& clients_;
  std::deque<Item> queue_;
  std::vector<std::pair<core::CommandId, api::Outcome>> answers_;
  Timer wake_;
};

}  // namespace kume::runtime
