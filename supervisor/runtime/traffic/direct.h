#pragma once

#include "preloader/session.h"
#include "runtime/event_queue.h"
#include "runtime/process/worker_processes.h"
#include "runtime/traffic/listeners.h"

namespace kume::runtime {

// Feeds workers straight from the shared listeners: by socket activation, as stdin, or lent by the preloaded
// library. Only the library can keep a worker from them until it is admitted, and tell when it has drained.
class DirectTraffic {
 public:
  DirectTraffic(EventLoop& loop, const HostInfo& host, keeper::Link& keeper, const Listeners& listeners,
                const WorkerProcesses& processes, EventQueue& events);

  // Null for a worker without the library.
  const preloader::Session* session(core::WorkerId id) const;
  // What gives a process the library, and sends its connections to this worker while that is gated.
  Result<config::Environment> library_environment(const WorkerProcess& worker,
                                                  config::Environment base) const;

  // The connections to its listeners that no worker has accepted.
  int queued(const WorkerProcess& worker) const;

  static bool needs_library(const Release& release);
  // `library_socket` names the one whose datagrams go to `on_library_message`.
  Result<> open(const WorkerProcess& worker, const std::string& library_socket, os::SpawnRequest& request);
  void adopt(const WorkerProcess& worker, const std::string& library_socket, keeper::Records& saved);
  void on_library_message(const WorkerProcess& worker, std::string_view text, std::span<const Fd> fds);
  // Emits what its session shows.
  void note_progress(const WorkerProcess& worker);
  // The runtime directory has been deleted, and may have held a copy of the library.
  void restore_library();

  void admit(const WorkerProcess& worker);
  void share_clients(core::WorkerId id, bool on);
  void wind_down(const WorkerProcess& worker);
  // Makes it accept no more, and emits Drained when its connections have closed and `held` is false.
  void drain(const WorkerProcess& worker, const core::action::Drain& drain, std::shared_ptr<const bool> held);
  void before_stop_signal(const WorkerProcess& worker);
  // Its main process has ended, so no descendant may take new connections.
  void retire(core::WorkerId id);
  core::Losses losses(core::WorkerId id, bool succeeded) const;
  void forget(core::WorkerId id);

 private:
  struct Entry {
    std::unique_ptr<preloader::Session> session;
    std::string library_socket;
    uint16_t reported_port = 0;
  };

  preloader::Session* find(core::WorkerId id) const;
  std::vector<preloader::Offer> offers(const Release& release) const;
  std::set<uint64_t> held_sockets(const WorkerProcess& worker) const;

  void save(core::WorkerId id);
  int unreachable_listener();
  // Asks `is_done` from now on, until it says so or the worker moves on.
  void poll(core::WorkerId id, Duration interval, std::function<bool()> is_done);

  EventLoop& loop_;
  const HostInfo& host_;
  keeper::Link& keeper_;
  const Listeners& listeners_;
  const WorkerProcesses& processes_;
  EventQueue& events_;
  mutable std::string library_;  // its path, once a worker has needed it
  Fd unreachable_;
  std::map<core::WorkerId, Entry> entries_;
  std::map<core::WorkerId, Timer> polls_;
};

}  // namespace kume::runtime
