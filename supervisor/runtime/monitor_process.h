#pragma once

#include "os/spawn.h"
#include "runtime/process/host.h"
#include "runtime/state/event_log.h"
#include "runtime/traffic/listeners.h"
#include "server/server.h"

namespace kume::runtime {

// Keeps the monitor running while the settings call for one, and holds its listener. Like the keeper, it is
// not one of the cluster's services, so no command, status or exit rule counts it. See api/monitor.h.
class MonitorProcess {
 public:
  MonitorProcess(EventLoop& loop, os::Spawner& spawner, SharedHost host, Listeners& listeners, EventLog& log);

  // Binds `status.listen`, and replaces the monitor if its settings have changed. On an error nothing
  // changes.
  Result<> configure(const server::Settings& settings);
  // Starts a new monitor, if one is wanted, in place of any that runs. None starts before the first call.
  void replace();
  void on_listener_rebound(const Address& address);
  bool reaped(pid_t pid, int status);
  pid_t pid() const { return pid_; }
  // At a shutdown. The first waits, a few seconds at most, while the monitor sends its last alerts. The
  // second waits while it passes on the last answers.
  void begin_shutdown();
  void await_end();

 private:
  Result<std::shared_ptr<Socket>> bind(const Address& address);
  Result<> spawn();
  void start();
  void retry_later(const std::string& why);
  void read_messages();

  EventLoop& loop_;
  os::Spawner& spawner_;
  SharedHost host_;
  Listeners& listeners_;
  EventLog& log_;
  server::Settings settings_;
  std::shared_ptr<Socket> socket_;
  Fd own_listener_;  // at api::kMonitorSocket
  bool begun_ = false;
  pid_t pid_ = 0;
  std::unique_ptr<os::Child> child_;
  Fd ending_;  // a pidfd of the last one that was told to end
  TimePoint spawned_;
  Duration delay_{};
  Timer retry_;
  os::Pipe messages_;  // its stderr
  std::optional<Watch> message_watch_;
};

// Ends the monitor that a dead supervisor has left. If a cluster is `starting`, its monitor sends the
// remaining alerts.
void stop_leftover_monitor(const os::RuntimeDir& runtime_dir, bool starting = false);

}  // namespace kume::runtime
