#include "preload/balance.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/peer_table.h"
#include "preload/layout.h"
#include "preload/next.h"
#include "preload/poll_sets.h"

namespace kume::preload {
namespace {

// Counts start from 0 in each period. So a new worker is not given every connection until it has as many as
// the old ones, and those of a process that died are not counted for ever.
constexpr uint32_t kPeriodMs = 8192;
constexpr uint32_t kSlack = 1;  // connections that it may hold above the least loaded peer, plus an eighth
constexpr uint32_t kLongestWaitMs = 100;
constexpr uint32_t kPauseMs = 10;  // a gap this long between two yields can restart the wait
constexpr timespec kYieldSleep{0, 100'000};

PeerHeader* table;
std::atomic<PeerEntry*> own;

// This process's current wait for a peer. Threads may race on it, which only makes it shorter or longer.
std::atomic<uint32_t> waiting_since;  // 0 if there is none
std::atomic<uint32_t> last_yielded;
std::atomic<uint64_t> awaited_count;
std::atomic<bool> peers_stalled;  // the peers fell behind, so it accepts freely until the queue is empty

template <class Field>
std::atomic_ref<Field> shared(Field& field) {
  return std::atomic_ref(field);
}

uint32_t count_in(uint64_t recent, uint32_t now) { return recent >> 32 == now / kPeriodMs ? recent : 0; }

void add(int change) {
  PeerEntry* entry = own.load(std::memory_order_relaxed);
  if (entry == nullptr || shared(table->count) < 2) return;
  const uint32_t now = coarse_milliseconds();
  uint64_t seen = shared(entry->recent_connections).load(std::memory_order_relaxed);
  const auto changed = [&] {
    return uint64_t{now / kPeriodMs} << 32 | std::max<int64_t>(int64_t{count_in(seen, now)} + change, 0);
  };
  while (!shared(entry->recent_connections).compare_exchange_weak(seen, changed())) {
  }
}

PeerEntry* less_loaded_peer(PeerEntry& self, uint32_t now) {
  const uint32_t held = count_in(shared(self.recent_connections), now);
  if (held <= kSlack) return nullptr;
  PeerEntry* least = nullptr;
  uint32_t fewest = held;
  const uint32_t count = std::min<uint32_t>(shared(table->count), kMaxPeers);
  for (PeerEntry& entry : std::span(reinterpret_cast<PeerEntry*>(table + 1), count)) {
    const uint32_t theirs = count_in(shared(entry.recent_connections), now);
    if (theirs >= fewest || shared(entry.accepts_shared) == 0 || shared(entry.pid) == 0) continue;
    least = &entry;
    fewest = theirs;
  }
  return held > fewest + kSlack + fewest / 8 ? least : nullptr;
}

bool has_queue(int fd) {
  pollfd listener{fd, POLLIN, 0};
  return NEXT(poll)(&listener, 1, 0) > 0;
}

}  // namespace

void join_peers(const char* path, uint32_t own_index) {
  const int file = own == nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) return;
  const bool whole = own_index < kMaxPeers && lseek(file, 0, SEEK_END) >= off_t(peer_offset(own_index + 1));
  void* memory =
      whole ? mmap(nullptr, kPeerTableMaxSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  NEXT(close)(file);
  if (memory == MAP_FAILED) return;
  table = static_cast<PeerHeader*>(memory);
  own = reinterpret_cast<PeerEntry*>(table + 1) + own_index;
}

void set_accepts_shared(bool taking) {
  PeerEntry* entry = own.load(std::memory_order_relaxed);
  if (entry != nullptr && shared(entry->accepts_shared) != uint32_t{taking})
    shared(entry->accepts_shared) = taking;
}

void count_opened() { add(1); }
void count_closed() { add(-1); }

bool yields_to_peer(int fd, ListenerView& view) {
  PeerEntry* self = own.load(std::memory_order_relaxed);
  if (self == nullptr || shared(table->count) < 2) return false;
  set_accepts_shared(true);
  const uint32_t now = coarse_milliseconds();
  PeerEntry* peer = less_loaded_peer(*self, now);
  if (peer == nullptr) {
    waiting_since.store(0, std::memory_order_relaxed);
    return false;
  }
  const KeepErrno keep;
  if (!view.searched.exchange(true)) search_poll_sets(fd);
  const Trigger trigger = trigger_of(fd);
  // With EPOLLEXCLUSIVE no peer has been woken, and an unknown kind of wait may not report the queue again.
  const bool may_wait = view.polled || view.blocking != Blocking::no;
  if (trigger == Trigger::exclusive || (trigger == Trigger::none && !may_wait)) return false;

  if (!peers_stalled && !had_traffic.exchange(false)) NEXT(ppoll)(nullptr, 0, &kYieldSleep, nullptr);
  if (!has_queue(fd)) {
    waiting_since = 0;
    peers_stalled = false;
    return true;
  }
  if (peers_stalled) return false;
  const uint64_t count = shared(peer->recent_connections);
  const bool peer_moved = awaited_count.exchange(count) != count;
  const bool paused = now - last_yielded.exchange(now) > kPauseMs;
  if (waiting_since == 0 || (paused && peer_moved)) waiting_since = now;
  if (now - waiting_since > kLongestWaitMs) {
    shared(peer->accepts_shared) = 0;  // until it next tries to accept
    waiting_since = 0;
    peers_stalled = true;
    return false;
  }
  return trigger != Trigger::edge || trigger_again(fd);
}

}  // namespace kume::preload
