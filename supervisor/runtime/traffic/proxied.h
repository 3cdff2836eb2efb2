#pragma once

#include "core/services.h"
#include "proxy/controller.h"
#include "proxy/port_watch.h"
#include "runtime/event_queue.h"
#include "runtime/process/worker_processes.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// The settings of those that are behind the proxy.
std::vector<config::Service> proxied_services(const core::Services& services);

// Feeds workers through the proxy. It looks after two kinds of worker: those that bind a port of their own,
// and those of the built-in service, which are the instances of the proxy.
class ProxiedTraffic {
 public:
  ProxiedTraffic(EventLoop& loop, const HostInfo& host, const WorkerProcesses& processes, EventQueue& events,
                 EventLog& log);

  static bool handles(const WorkerProcess& worker);
  // Null unless the worker has been started with a port of its own.
  const proxy::PortWatch* port_watch(core::WorkerId id) const;
  proxy::Traffic traffic(const std::string& service) const { return controller_.traffic(service); }
  proxy::Answers& answers() { return controller_.answers(); }
  void set_certificates(std::map<std::string, std::string> by_file) {
    controller_.set_certificates(std::move(by_file));
  }
  // `service` is null if it has been removed.
  void on_service_changed(const std::string& name, const core::Service* service);

  Result<uint16_t> choose_port(const core::WorkerRef& worker);
  // Gives the worker that port by socket activation, if it does not bind it itself.
  static Result<> pass_port(const WorkerProcess& worker, os::SpawnRequest& request,
                            std::vector<Fd>& child_ends);
  // Emits Accepting when it does, unless it `has_accepted` under a previous supervisor.
  void on_started(const WorkerProcess& worker, bool has_accepted);
  void admit(const WorkerProcess& worker);
  // Emits Drained once it has nothing in hand. Not while `*held` is true.
  void drain(const WorkerProcess& worker, Duration grace, std::shared_ptr<const bool> held);
  void on_ended(const WorkerProcess& worker);
  // Tells what it had in hand when it ended, as soon as the proxy has seen what became of that.
  void count_losses(core::WorkerId id, bool succeeded, std::function<void(core::Losses)> done);
  void forget(core::WorkerId id);

 private:
  struct Entry {
    proxy::Port port;
    std::optional<proxy::PortWatch> watch;
    std::shared_ptr<const bool> held;
    proxy::ServerStats at_end;
    core::Losses cut;  // by the end of an instance
    std::optional<Timer> timer;
  };

  std::string admin_socket(const WorkerProcess& instance) const;
  void on_stopped(const std::string& service);
  void on_drained(core::WorkerId id);
  void on_proxy_failed(core::WorkerId id, const Error& failure);

  EventLoop& loop_;
  const HostInfo& host_;
  const WorkerProcesses& processes_;
  EventQueue& events_;
  EventLog& log_;
  proxy::Controller controller_;
  std::map<core::WorkerId, Entry> entries_;
  std::map<std::string, std::vector<config::Listen>> running_;  // the listeners of those behind the proxy
};

}  // namespace kume::runtime
