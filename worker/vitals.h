#pragma once

#include "common/event_loop.h"
#include "common/peers.h"

namespace kume {

// Publishes in the peer table since when the loop has been busy, and its lag: the longest that one turn of
// it has taken in the last second or two.
class Vitals {
 public:
  Vitals(EventLoop& loop, Peers& peers);
  ~Vitals() { loop_.observe(nullptr); }

 private:
  void end_turn();
  void end_period();

  EventLoop& loop_;
  PeerEntry& entry_;
  uint32_t longest_us_ = 0;  // in this period
  Timer period_;
};

}  // namespace kume
