#pragma once

#include <deque>

#include "core/cluster.h"
#include "runtime/process/helper_processes.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// Runs the configuration's hooks on the events that they name, a few at a time.
class Hooks {
 public:
  Hooks(const core::Cluster& cluster, SharedHost host, HelperProcesses& helpers, EventLog& log);

  // Starts those that are waiting. It is called apart from the event, so that no respawn waits for a hook.
  void launch();
  void cancel_waiting() { waiting_.clear(); }
  bool idle() const { return running_ == 0 && waiting_.empty(); }
  Duration longest_timeout() const;

 private:
  struct Call {
    config::Hook hook;
    logs::Event event;
  };

  void run(const Call& call);

  const core::Cluster& cluster_;
  SharedHost host_;
  HelperProcesses& helpers_;
  EventLog& log_;
  std::deque<Call> waiting_;
  int running_ = 0;
  size_t skipped_ = 0;
};

}  // namespace kume::runtime
