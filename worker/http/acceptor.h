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

// Takes turns at accept with the other workers of a listener.
//
// Those that watch it with EPOLLEXCLUSIVE stand in a line in the kernel, which wakes the first of them that
// is waiting. So a busy worker gets nothing, and one that goes to the back after each accept takes turns.
class Acceptor {
 public:
  Acceptor(EventLoop& loop, Peers& peers, Listeners listeners, std::function<void(Accepted)> on_accept);

  // Closes the listeners, and hands over the connections that nobody else would take.
  void close();

 private:
  void join_line();
  void leave_line(Duration until_next_look);
  void take_turn(size_t index);
  std::optional<Accepted> accept_from(const Fd& listener);
  void look_from_outside();
  void look_for_stranded();
  bool any_queued() const;

  EventLoop& loop_;
  Peers& peers_;
  Listeners listeners_;
  std::function<void(Accepted)> on_accept_;
  Balance balance_;
  std::vector<std::unique_ptr<Watch>> watches_;  // one for each listener; none while it is out of the line
  Timer outside_timer_;
  Duration outside_interval_{};
  Timer stranded_timer_;
  bool saw_queued_ = false;
  TimePoint quiet_until_;  // no complaint about accept is logged before this
};

}  // namespace kume::http
