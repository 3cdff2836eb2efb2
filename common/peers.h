#pragma once

#include <algorithm>
#include <atomic>
#include <span>

#include "common/peer_table.h"
#include "common/result.h"

namespace kume {

// Other processes read and write the table at the same time, so its fields go through these two.
template <class T>
T peek(T& field) {
  return std::atomic_ref(field).load(std::memory_order_relaxed);
}
template <class T>
void publish(T& field, std::type_identity_t<T> value) {
  std::atomic_ref(field).store(value, std::memory_order_relaxed);
}

// A worker's view of its service's peer table. Until it joins one, it is the only entry of a private table.
class Peers {
 public:
  Peers() = default;
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  // Maps the table that KUME_PEERS names, if it is set.
  Result<> join();

  PeerEntry& self() const { return entries_[index_]; }
  // Every entry, its own and the free ones included.
  std::span<PeerEntry> all() const {
    return {entries_, header_ != nullptr ? std::min(peek(header_->count), kMaxPeers) : 1};
  }
  void set_flag(PeerFlags flag, bool on) const {
    const uint32_t flags = peek(self().flags);
    publish(self().flags, on ? flags | flag : flags & ~flag);
  }

 private:
  PeerEntry alone_{};
  PeerHeader* header_ = nullptr;
  PeerEntry* entries_ = &alone_;
  size_t index_ = 0;
};

}  // namespace kume
