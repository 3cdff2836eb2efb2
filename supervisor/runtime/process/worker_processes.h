#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "core/action.h"
#include "keeper/link.h"
#include "os/pid_table.h"
#include "runtime/process/exit_usage.h"
#include "runtime/process/release.h"
#include "runtime/process/sweeper.h"

namespace kume::runtime {

// One worker's main process, from before it is created until its descendants have gone.
struct WorkerProcess {
  core::WorkerRef ref;
  std::shared_ptr<const Release> release;
  keeper::Process record;
  core::WorkerId predecessor = 0;  // see action::Spawn
  bool gated = false;              // likewise
  bool running = false;
  bool has_run = false;  // it got as far as executing its program
  bool reaped = false;   // by us, so it was our child
  os::NamedFds output;
  std::shared_ptr<const os::Cgroup> cgroup;  // if it has `resources`
  os::PidTable::Entry* entry = nullptr;
  std::unique_ptr<os::Child> child;     // until it has executed its program
  Fd handle;                            // of an adopted process that is not our child
  std::optional<Watch> watch;           // on `child` or `handle`
  std::optional<ExitUsage> exit_usage;  // once we have reaped it

  Invocation invocation(const HostInfo& host) const {
    return {*release, host, record.slot, record.peer, record.port};
  }
};

// Creates, adopts, signals and reaps the workers' processes.
class WorkerProcesses {
 public:
  struct Observer {
    std::function<void(const WorkerProcess&)> started;
    std::function<void(const WorkerProcess&, core::Ending)> ended;
  };

  WorkerProcesses(EventLoop& loop, os::Spawner& spawner, os::PidTable& pid_table, keeper::Link& keeper,
                  Sweeper& sweeper, Observer observer);

  ~WorkerProcesses();

  const std::map<core::WorkerId, WorkerProcess>& all() const { return by_id_; }
  const WorkerProcess* find(core::WorkerId id) const;
  bool is_main_process(pid_t pid) const { return by_pid_.contains(pid); }
  size_t running() const { return by_pid_.size(); }
  // However many ask in one turn of the loop, /proc is read once.
  std::vector<pid_t> descendants(os::Tag tag) const;
  // The main process and its descendants; empty once that has ended.
  std::vector<pid_t> tree(const WorkerProcess& process) const;

  WorkerProcess& add(const core::WorkerRef& worker, std::shared_ptr<const Release> release);
  // Makes the next worker's pipes ahead.
  void make_spare();
  // Gives it its standard streams, and saves it. `child_ends` must stay open until `spawn` has returned.
  Result<> open_streams(core::WorkerId id, os::SpawnRequest& request, std::vector<Fd>& child_ends);
  Result<> spawn(core::WorkerId id, os::SpawnRequest request);
  // Takes up what a previous supervisor saved. Gives how the process has ended, if it has.
  std::optional<core::Ending> adopt(core::WorkerId id, keeper::Process record, os::NamedFds output,
                                    os::PidTable::Entry* entry);
  // Comes before `adopt`, which takes each worker's own. The cluster's other cgroups are then removed.
  void find_cgroups();
  // False if the pid is not a worker's.
  bool reaped(const os::Reaped& child);

  void send(core::WorkerId id, int signal) const;
  void stop(core::WorkerId id, const core::action::Stop& stop);
  void kill(core::WorkerId id);
  // Stops what the main process has left. `done` is told how many could not be killed.
  void sweep(core::WorkerId id, const core::action::Sweep& sweep, std::function<void(size_t)> done);
  void forget(core::WorkerId id);

 private:
  Result<os::Pipe> take_pipe();
  void remove_cgroups();
  void save(const WorkerProcess& process, bool with_fds = false);
  std::optional<StartError> finish_exec(WorkerProcess& process);
  core::Ending foreign_ending(WorkerProcess& process);
  void end(WorkerProcess& process, core::Ending how);

  EventLoop& loop_;
  os::Spawner& spawner_;
  os::PidTable& pid_table_;
  keeper::Link& keeper_;
  Sweeper& sweeper_;
  Observer observer_;
  ExitUsageReader exit_usage_;
  std::map<os::Tag, std::shared_ptr<const os::Cgroup>> unused_cgroups_;  // until they are empty
  Timer cgroup_timer_;
  std::map<core::WorkerId, WorkerProcess> by_id_;
  std::unordered_map<pid_t, WorkerProcess*> by_pid_;
  std::vector<os::Pipe> spare_pipes_;
  mutable TimePoint scanned_at_;
  mutable std::map<os::Tag, std::vector<pid_t>> descendants_;
};

}  // namespace kume::runtime
