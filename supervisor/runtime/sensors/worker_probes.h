#pragma once

#include "runtime/process/helper_processes.h"
#include "runtime/sensors/accept_check.h"
#include "runtime/traffic/direct.h"
#include "runtime/traffic/proxied.h"

namespace kume::runtime {

// Runs the probes that the lifecycle asks for, and watches starting workers for their first accept.
class WorkerProbes {
 public:
  WorkerProbes(EventLoop& loop, SharedHost host, HelperProcesses& helpers, const WorkerProcesses& processes,
               const Listeners& listeners, const DirectTraffic& traffic, const ProxiedTraffic& proxied,
               EventQueue& events);

  void run(const WorkerProcess& worker, const core::action::RunProbe& probe);
  void watch_accepts(const WorkerProcess& worker, TimePoint settled);
  void stop_watching_accepts(core::WorkerId id);
  // Ends whatever is under way for the worker, with no event.
  void cancel(core::WorkerId id);
  void forget(core::WorkerId id) { entries_.erase(id); }

  // Empty after a probe that passed. It may quote the probe's command.
  std::string last_failure(core::WorkerId id) const;
  bool accepts_unseen(core::WorkerId id) const;

 private:
  struct Entry {
    std::shared_ptr<void> probe;  // while one runs; a verdict that finds it gone is dropped
    std::optional<uint32_t> helper;
    std::optional<Timer> exec_timer;
    std::optional<AcceptCheck> accept_check;
    bool accepts_unseen = false;
    std::string last_failure;
  };
  using Done = std::function<void(const probes::Verdict&, const std::string& private_reason)>;

  Result<> run_command(const WorkerProcess& worker, const config::Probe& probe, const Done& done);
  Result<> run_request(const WorkerProcess& worker, const core::action::RunProbe& probe, const Done& done);
  bool is_kept_from_queue(const WorkerProcess& worker) const;
  void check_exec_probe(const WorkerProcess& worker);

  EventLoop& loop_;
  SharedHost host_;
  HelperProcesses& helpers_;
  const WorkerProcesses& processes_;
  const Listeners& listeners_;
  const DirectTraffic& traffic_;
  const ProxiedTraffic& proxied_;
  EventQueue& events_;
  std::unique_ptr<probes::Prober> prober_;
  std::map<core::WorkerId, Entry> entries_;
};

}  // namespace kume::runtime
