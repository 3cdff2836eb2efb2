#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/event_loop.h"
#include "http/balance.h"
#include "http/listeners.h"

namespace kume::http {

struct Accepted {
  Fd socket;
  sockaddr_storage address;
};

// Accepts connections, sharing them evenly with the other workers of a listener.
//
// The kernel keeps those that watch it with EPOLLEXCLUSIVE in a queue, and wakes the first that is waiting.
// So a busy worker gets nothing, and moving to the back after each accept gives round robin.
class Acceptor {
 public:
  Acceptor(EventLoop& loop, Peers& peers, Listeners listeners, std::function<void(Accepted)> on_accept);

  // Closes the listeners, and hands over the connections that nobody else would take.
  void close();

 private:
  void resume();
  void pause(Duration length);
  void accept_one(size_t index);
  std::optional<Accepted> accept_from(const Fd& listener);
  void recheck_load();
  void check_missed_wakeup();
  bool any_queued() const;

  EventLoop& loop_;
  Peers& peers_;
  Listeners listeners_;
  std::function<void(Accepted)> on_accept_;
  Balance balance_;
  std::vector<std::unique_ptr<Watch>> watches_;  // one for each listener; none while paused
  Timer pause_timer_;
  Duration pause_length_{};
  Timer missed_wakeup_timer_;
  bool saw_queued_ = false;
  TimePoint quiet_until_;  // no complaint about accept is logged before this
};

}  // namespace kume::http
