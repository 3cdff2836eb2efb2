#include "http/balance.h"

namespace kume::http {

bool Balance::should_yield(TimePoint now, bool queued) {
  const uint32_t own = peek(peers_.self().connections);
  if (own <= kSlack) return false;
  const std::optional<Sample> peer = least_loaded(now);
  if (!peer || peer->connections >= own - kSlack) return false;
  if (!queued) {
    awaited_.reset();
  } else if (awaited_ != peer) {
    awaited_ = peer;
    awaited_since_ = now;
  } else if (now - awaited_since_ > kStallLimit) {
    stalled_[peer->index] = *peer;
    return should_yield(now, queued);
  }
  return true;
}

std::optional<Balance::Sample> Balance::least_loaded(TimePoint now) const {
  std::optional<Sample> least;
  const std::span<PeerEntry> entries = peers_.all();
  for (size_t index = 0; index < entries.size(); ++index) {
    PeerEntry& entry = entries[index];
    if ((peek(entry.flags) & kPeerAccepting) == 0) continue;
    const TimePoint busy_since{std::chrono::nanoseconds(peek(entry.busy_since_ns))};
    if (busy_since != TimePoint{} && busy_since < now - kBusyLimit) continue;
    const Sample sample{index, peek(entry.pid), peek(entry.connections), peek(entry.requests)};
    if (least && least->connections <= sample.connections) continue;
    const auto stalled = stalled_.find(index);
    if (stalled == stalled_.end() || stalled->second != sample) least = sample;
  }
  return least;
}

}  // namespace kume::http
