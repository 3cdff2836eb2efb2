#pragma once

#include <atomic>

#include "monitor/observer.h"

namespace kume::monitor {

// Answers for the history and the alerts, and for a supervisor that is lost. It passes the rest on.
struct Routes {
  // A client of `status.listen`.
  void handle_client(net::Exchange& exchange);
  // The supervisor, for a client of its control socket.
  void handle_supervisor(net::Exchange& exchange);

  const api::MonitorSettings& settings;
  const Link& link;
  Observer& observer;
  History& history;
  Alerts& alerts;
  std::atomic<bool> ending = false;
  std::atomic<int> commands = 0;  // that wait for their answer

 private:
  bool answer_own(net::Exchange& exchange);
  void pass_on(net::Exchange& exchange);
  void answer_for_lost(net::Exchange& exchange, const std::string& loss);
};

}  // namespace kume::monitor
