#pragma once

#include "runtime/announcer.h"
#include "runtime/attach_socket.h"
#include "runtime/deploy/deploys.h"
#include "runtime/preparer.h"
#include "runtime/process/hooks.h"
#include "runtime/runtime_dir_watch.h"
#include "runtime/sensors/file_changes.h"
#include "runtime/sensors/schedules.h"
#include "runtime/systemd_status.h"
#include "runtime/upgrade.h"
#include "runtime/workers.h"

namespace kume::runtime {

// What is set up once for the process, whatever it goes on to supervise.
struct OwnProcess {
  CommandLine command = own_command_line();
  std::vector<Fd> activated;  // listeners from systemd
  rlimit open_files{};
  os::Spawner spawner;
  Fd signals;
};

// The loop. Each turn gathers events, steps the lifecycle, saves what has changed and carries out the
// actions.
class Supervisor {
 public:
  Supervisor(OwnProcess& own, os::InstanceLock& instance, SharedHost host, os::PidTable pid_table,
             core::SavedCluster saved);

  // One of these two comes first. On an error nothing has been changed.
  Result<> start(config::Config config, Fd state_lock);
  Result<> adopt(Saved saved, const keeper::Inheritance& inheritance, core::event::Resumed::After after);
  EventLog& log() { return log_; }

  // Runs until everything has stopped, and gives the exit status. `started` is told how start-up ended.
  using Started = std::function<void(const api::Outcome&)>;
  int run(Started started);
  bool should_start_afresh() const { return cluster_.should_start_afresh(); }

 private:
  Result<> open(os::NamedFds event_fds);
  void read_signal();
  void reap(pid_t which = -1);
  void turn();
  void step();
  void perform(core::Action& action);
  void end_start_up(const core::action::EndStartUp& ended);
  bool has_finished();
  Result<bool> repair_runtime_dir();
  void trim_soon();
  void upgrade(core::CommandId id);
  void upgrade_after_hooks(core::CommandId id, const std::string& version, TimePoint deadline);
  core::event::UpgradeFailed become_new_program(core::CommandId id, const std::string& version);

  OwnProcess& own_;
  os::InstanceLock& instance_;
  SharedHost host_;
  os::PidTable pid_table_;
  SupervisorState state_;
  Fd state_lock_;
  EventLoop loop_;
  BlockingPool pool_{loop_};
  EventQueue events_;
  core::Cluster cluster_;
  EventLog log_{loop_};
  keeper::Link keeper_;
  Listeners listeners_;
  Releases releases_{keeper_, listeners_};
  Sweeper sweeper_;
  HelperProcesses helpers_{loop_, pool_, own_.spawner, pid_table_, keeper_, sweeper_};
  Workers workers_{loop_,    pool_,      host_,     own_.spawner,        pid_table_, keeper_, sweeper_,
                   helpers_, listeners_, releases_, cluster_.services(), events_,    log_};
  Hooks hooks_{cluster_, host_, helpers_, log_};
  Schedules schedules_{loop_, events_};
  SystemdStatus systemd_{loop_, cluster_};
  MonitorProcess monitor_{loop_, own_.spawner, host_, listeners_, log_};
  Clients clients_;
  Announcer announcer_{loop_, cluster_.services(), workers_.processes(), releases_, log_, clients_};
  Preparer preparer_{pool_, host_, cluster_.services(), listeners_, releases_, clients_, log_, events_};
  Deploys deploys_{pool_, host_, cluster_, releases_, clients_, log_, events_};
  FileChanges file_changes_{loop_, pool_, host_, cluster_, releases_, log_, [this](Command command) {
                              events_.push(core::event::Commanded{clients_.next_id(), std::move(command)});
                            }};
  AttachSocket attach_socket_{loop_, instance_.runtime_dir, keeper_, log_,
                              [this] { return clients_.settings().control_group; }};
  RuntimeDirWatch runtime_dir_watch_;
  Watch signal_watch_{loop_, own_.signals.get(), EPOLLIN, [this](uint32_t) { read_signal(); }};
  Timer wake_timer_{loop_, [] {}};
  std::optional<Timer> upgrade_timer_;
  std::optional<Timer> trim_timer_;
  std::deque<core::Action> actions_;  // they wait while the keeper lacks the state that they follow from
  std::set<std::string> changed_;     // services, since releases were last pruned
  bool killed_helpers_ = false;
  Started started_;
};

}  // namespace kume::runtime
