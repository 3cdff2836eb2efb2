#pragma once

#include "common/event_loop.h"
#include "common/peers.h"

namespace kume {

// Publishes in the peer table since when the event loop has been busy, and its lag: the longest that one
// iteration has taken in the last second or two.
class LoopMonitor {
 public:
  LoopMonitor(EventLoop& loop, Peers& peers);
  ~LoopMonitor() { loop_.observe(nullptr); }

 private:
  void end_iteration();
  void end_period();

  EventLoop& loop_;
  PeerEntry& entry_;
  uint32_t longest_us_ = 0;  // in this period
  Timer period_;
};

}  // namespace kume
