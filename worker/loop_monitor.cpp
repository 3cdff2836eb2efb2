#include "loop_monitor.h"

namespace kume {

using namespace std::chrono_literals;

LoopMonitor::LoopMonitor(EventLoop& loop, Peers& peers)
    : loop_(loop), entry_(peers.self()), period_(loop, [this] { end_period(); }) {
  peers.set_flag(kPeerReporting, true);
  loop_.observe([this](bool busy) {
    publish(entry_.busy_since_ns, busy ? loop_.woke_at().time_since_epoch() / 1ns : 0);
    if (!busy) end_iteration();
  });
}

void LoopMonitor::end_iteration() {
  const auto took_us =
      static_cast<uint32_t>(std::min<int64_t>((Clock::now() - loop_.woke_at()) / 1us, UINT32_MAX));
  longest_us_ = std::max(longest_us_, took_us);
  if (took_us > peek(entry_.loop_lag_us)) publish(entry_.loop_lag_us, took_us);
  if (!period_.armed()) period_.after(1s);
}

void LoopMonitor::end_period() { publish(entry_.loop_lag_us, std::exchange(longest_us_, 0)); }

}  // namespace kume
