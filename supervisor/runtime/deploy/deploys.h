#pragma once

#include "deploys/history.h"
#include "deploys/prune.h"
#include "runtime/clients.h"
#include "runtime/releases.h"

namespace kume::runtime {

// Does what deploys need done on the disk: moving links, writing the history and deleting old releases. That
// happens on the pool, in order, and a command's client is answered only afterwards.
class Deploys {
 public:
  Deploys(BlockingPool& pool, SharedHost host, const core::Cluster& cluster, const Releases& releases,
          Clients& clients, EventLog& log, EventQueue& events);

  // Works out where a `deploy` or a `rollback` goes, and passes it on to the lifecycle.
  void submit(core::CommandId id, const Command& command);
  // Moves the link, and then calls `prepare`, unless that fails.
  void start(core::action::Prepare action, std::function<void(core::action::Prepare)> prepare);
  // Call it with all of a step's actions, before any of them is carried out.
  void record(const std::vector<core::Action>& actions);
  // After an adoption or an upgrade.
  void recover();
  bool idle() const { return pending_ == 0; }

 private:
  void conclude(const core::action::Conclude& conclusion);
  void append(core::CommandId id, deploys::History entries);
  // The three steps of `deploy --keep`. Each starts the next.
  void prune(core::CommandId id, const core::Outcome& outcome);
  void set_aside(core::CommandId id, const core::Move& move,
                 const Result<std::vector<std::string>>& unneeded);
  void delete_releases(core::CommandId id, const std::string& link, const Result<deploys::SetAside>& aside);
  // The client is told what `work` gives. Its failure is the command's if it is `essential`.
  void write(core::CommandId id, bool essential, std::function<Result<std::string>()> work);

  BlockingPool& pool_;
  SharedHost host_;
  const core::Cluster& cluster_;
  const Releases& releases_;
  Clients& clients_;
  EventLog& log_;
  EventQueue& events_;

  int pending_ = 0;
  std::map<core::CommandId, BlockingPool::Job> prunings_;
};

}  // namespace kume::runtime
