#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "daemon/worker.h"

namespace kume::daemon {

// Every worker of the cluster, by id and by pid.
class Workers {
 public:
  Workers(Context& context, Sockets& sockets, Releases& releases, Sweeper& sweeper, Errands& errands);

  // Does all but a Report.
  void perform(const core::Action& action);
  // False if the pid is not a worker's.
  bool reaped(pid_t pid, int status);
  bool is_main_process(pid_t pid) const { return by_pid_.contains(pid); }
  Worker* find(core::WorkerId id) const;
  size_t running() const { return by_pid_.size(); }

  // Takes up the workers that the restored cluster names, and ends whatever else carries our tags. It
  // returns the actions that the previous supervisor may not have got round to.
  std::vector<core::Action> adopt(std::map<core::WorkerId, SavedProcess> saved);

  // A service's settings have changed, or it is gone.
  void refresh(const std::string& service);
  // Replaces the workers that hold a listener which has been bound anew.
  void replace_holders(const Address& address);

 private:
  Result<Worker*> create(const keeper::Process& record);
  void spawn(const core::Action& action, int generation);
  void exited(Worker& worker, core::Exit exit, bool reaped);
  void adopted_ended(Worker& worker);
  void check_memory();

  Context& context_;
  Releases& releases_;
  std::unique_ptr<probes::Prober> prober_;
  WorkerTools tools_;
  std::map<std::string, PeerTable> peers_;
  std::map<core::WorkerId, std::shared_ptr<Worker>> by_id_;
  std::unordered_map<pid_t, Worker*> by_pid_;
  std::set<std::string> limited_;  // services with `max_memory`
  Timer memory_timer_;
};

}  // namespace kume::daemon
