#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/accept_check.h"
#include "daemon/census.h"
#include "daemon/context.h"
#include "daemon/errands.h"
#include "daemon/peer_table.h"
#include "daemon/releases.h"
#include "daemon/sweeper.h"
#include "os/notify_socket.h"
#include "preloader/session.h"
#include "probes/prober.h"

namespace kume::daemon {

class Worker;

// What workers need beside the context.
struct WorkerTools {
  Context& context;
  Sockets& sockets;
  Sweeper& sweeper;
  Errands& errands;
  probes::Prober& prober;
  Census census;
  std::function<const Worker*(core::WorkerId)> find;
  std::string preload;                // the library's path, once a worker has needed it
  std::map<std::string, int> hinted;  // the last generation of each service whose hint was logged
};

// One worker's process and descriptors. It carries out the lifecycle's actions, and tells it what it sees.
// worker_launch.cpp starts it, worker_watch.cpp judges its readiness and health, and worker.cpp ends it.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  Worker(WorkerTools& tools, PeerTable& peers, std::shared_ptr<const Release> release,
         keeper::Process record);

  // With `original`, see Invocation::request.
  Result<> launch(const OpenRelease& open, bool original);
  // Takes up a previous supervisor's. `ended` is called if its process, which may not be our child, ends.
  void adopt(std::vector<Fd> fds, os::PidTable::Entry* entry, std::function<void()> ended);
  // Gives up its records. Nothing of it may be left running.
  void forget();

  const keeper::Process& record() const { return record_; }
  const Release& release() const { return *release_; }
  bool is_running() const { return running_; }
  const core::Worker* state() const;
  std::vector<pid_t> processes() const;
  // Why it may not be getting ready, or empty.
  std::string diagnose(const std::vector<std::string>& last_lines) const;

  // Begins, or brings up to date, the checks that its phase calls for.
  void watch();
  void check_memory();
  void condemn(const std::string& cause, const std::string& detail);

  void drain();
  void signal_stop();
  void kill();
  void send(int signal) const;
  // The wait status of an ended process that is not our child, if it can still be had.
  std::optional<int> foreign_status() const;
  // Its main process has ended. With `reaped`, it was our own child.
  void ended(bool reaped, bool succeeded);
  // Gives the exit a hint if the program went into the background, which makes it a failure.
  void check_daemonized(core::Exit& exit);
  // Stops its descendants and collects its last lines, then calls `gone`.
  void sweep(std::function<void()> gone);

 private:
  Context& context() const { return tools_.context; }
  core::Service& service() const { return context().cluster.edit(record_.service); }
  const config::Policy& policy() const { return release_->spec.policy; }
  std::vector<preloader::Offer> offers() const;
  Result<os::SpawnRequest> prepare(const OpenRelease& open, bool original);
  void listen_to_second_notify();
  void save_record(bool with_fds);
  void note(logs::Level level, logs::EventKind kind, const std::string& message) const;

  Result<> lend(config::Environment& environment);
  TimePoint settled_at() const;
  const Worker* predecessor() const;
  std::set<uint64_t> held_sockets() const;
  void report_losses();

  void log_hint(const std::string& hint);
  void cancel_checks();
  const core::Exit* own_exit() const;

  void listen();
  void hear(const os::Notification& notification);
  void hear_channel();
  void note_lent_sockets();
  void hear_library(const os::Notification& notification);
  void say_ready();
  void admit();
  bool has_unserved_queue() const;
  bool is_kept_from_queue() const;
  void check_exec_probe();
  void admit_for_probe();
  bool is_starting() const;
  void check_readiness();
  void check_health();
  void miss_watchdog();
  void probe(const config::Probe& probe, const std::function<void(const probes::Verdict&)>& done);
  Result<> start_probe(const config::Probe& probe, const std::function<void(const probes::Verdict&)>& done);
  void retire(bool overdue);
  void poll_drain();

  WorkerTools& tools_;
  PeerTable& peers_;
  std::shared_ptr<const Release> release_;
  keeper::Process record_;
  os::PidTable::Entry* entry_ = nullptr;
  bool running_ = false;
  bool reaped_ = false;
  Fd handle_;  // of an adopted process
  Fd out_;
  Fd err_;
  // With a lease, the library has `notify_` under an abstract name, which it can reach from a chroot, and
  // NOTIFY_SOCKET names the second. Without one there is only `notify_`.
  Fd notify_;
  Fd second_notify_;
  Fd channel_;  // Node's IPC
  std::unique_ptr<preloader::Session> lease_;
  std::optional<AcceptCheck> accept_check_;
  bool accepts_unseen_ = false;
  bool overlapped_ = false;  // it was started beside the worker that it replaces
  bool succeeded_ = false;   // its main process exited with a success code
  uint16_t reported_port_ = 0;
  std::optional<TimePoint> winding_down_until_;
  std::optional<TimePoint> retired_at_;
  std::optional<Watch> handle_watch_;
  std::optional<Watch> notify_watch_;
  std::optional<Watch> second_notify_watch_;
  std::optional<Watch> channel_watch_;
  std::string channel_text_ = "\n";  // the end of what it has sent
  bool probing_ = false;
  std::optional<uint32_t> probe_errand_;
  int probe_failures_ = 0;
  std::string last_probe_failure_;
  std::string hint_;
  Timer readiness_timer_;
  Timer exec_probe_timer_;
  Timer health_timer_;
  Timer watchdog_timer_;
  Timer drain_timer_;
};

}  // namespace kume::daemon
