#pragma once

#include <deque>

#include "runtime/releases.h"
#include "runtime/sensors/inspector.h"
#include "runtime/sensors/notifications.h"
#include "runtime/state/saved.h"
#include "runtime/traffic/answers.h"
#include "runtime/traffic/certificate_watch.h"
#include "runtime/traffic/peer_tables.h"

namespace kume::runtime {

// Carries out the lifecycle's actions on workers, through the parts that each hold one side of a worker: its
// process, its peer entry, its traffic, its notifications and its probes.
class Workers {
 public:
  Workers(EventLoop& loop, BlockingPool& pool, const SharedHost& host, os::Spawner& spawner,
          os::PidTable& pid_table, keeper::Link& keeper, Sweeper& sweeper, HelperProcesses& helpers,
          const Listeners& listeners, const Releases& releases, const core::Services& services,
          EventQueue& events, EventLog& log);

  const WorkerProcesses& processes() const { return processes_; }
  const ProxiedTraffic& proxied() const { return proxied_; }
  bool reaped(const os::Reaped& child) { return processes_.reaped(child); }
  AnswerCounts& answers() { return answers_; }

  // A Spawn only begins to look for the program, on the pool. `spawn_ready` creates the process.
  void perform(const core::action::OnWorker& action);
  // True if more are ready, which should wait for the loop's next turn.
  bool spawn_ready();
  // If just one launch has begun since the last call, as for a respawn, completes it before all else.
  void spawn_lone();
  bool has_ready() const { return !found_.empty(); }
  // Drops the workers whose Swept the lifecycle has had, once its reports about them are in words.
  void forget_swept();

  // Takes up the workers that the restored services name, and ends whatever else carries our tags.
  void adopt(Saved& saved);
  void on_listener_rebound(const Address& address);
  void on_service_changed(const std::string& name, const core::ServiceChanges& changes);
  bool may_need_socket(core::WorkerId id) const { return id > last_id_ || processes_.find(id) != nullptr; }
  // Makes again what they had in the runtime directory.
  Result<> restore_files();

 private:
  // A worker that has no process yet.
  struct Launch {
    Releases::Sockets sockets;
    BlockingPool::Job lookup;
    std::optional<Target> target;
    std::optional<os::SpawnRequest> request;  // once its descriptors are open and saved
    std::vector<Fd> child_ends;
  };

  Result<> begin_launch(const core::WorkerRef& worker, const core::action::Spawn& spawn);
  Result<> open_descriptors(core::WorkerId id);
  void spawn(const WorkerProcess& worker);
  void end_launch(const core::WorkerRef& worker, core::Ending how);
  void adopt(const WorkerProcess& worker, os::PidTable::Entry* entry, Saved& saved);
  void on_started(const WorkerProcess& worker, bool adopted);
  void on_ended(const WorkerProcess& worker, core::Ending how);
  void sweep(const WorkerProcess& worker, const core::action::Sweep& sweep);
  void forget(const WorkerProcess& worker);

  BlockingPool& pool_;
  SharedHost host_;
  os::PidTable& pid_table_;
  keeper::Link& keeper_;
  Sweeper& sweeper_;
  const Listeners& listeners_;
  const Releases& releases_;
  const core::Services& services_;
  EventQueue& events_;
  WorkerProcesses processes_;
  PeerTables peers_;
  DirectTraffic traffic_;
  ProxiedTraffic proxied_;
  AnswerCounts answers_;
  CertificateWatch certificates_;
  Notifications notifications_;
  WorkerProbes probes_;
  Inspector inspector_;
  std::map<core::WorkerId, Launch> launches_;
  bool has_lone_launch_ = false;
  core::WorkerId last_id_ = 0;
  Timer spare_timer_;
  std::vector<core::WorkerId> swept_;
  std::deque<core::WorkerId> found_;  // launches whose program has been found
};

}  // namespace kume::runtime
