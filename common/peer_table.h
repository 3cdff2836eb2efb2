#pragma once

#include <cstddef>
#include <cstdint>

// The layout of the file that KUME_PEERS names: one header, then an entry for each worker of a service.
// KUME_PEER is the index of a worker's own entry. Numbers are in the machine's byte order.
//
// The file grows an entry at a time, before `count` covers it, and never shrinks: a worker may map
// kPeerTableMaxSize bytes once and read the first `count` entries. Workers can write all of it, so the
// supervisor uses pread and pwrite alone and acts on none of it.
namespace kume {

inline constexpr uint32_t kPeerTableMagic = 0x3150'4D4B;  // "KMP1"
inline constexpr uint32_t kMaxPeers = 16384;

struct PeerHeader {
  uint32_t magic;
  uint32_t count;  // entries in the file, free ones included
  uint8_t reserved[56];
};

enum PeerFlags : uint32_t {
  kPeerAccepting = 1,  // accepts from the shared listener; cleared when it drains
  kPeerReporting = 2,  // the worker keeps the counters of its entry up to date
};

struct PeerEntry {
  // Written by the supervisor, which zeroes the entry before a spawn and after the exit.
  int32_t pid;  // 0 in a free entry, and for a moment after the spawn
  // Written by the worker.
  uint32_t flags;
  uint64_t busy_since_ns;  // CLOCK_MONOTONIC when its loop last woke; 0 while it waits
  uint64_t requests;       // answered since it started
  uint32_t connections;    // open now
  uint32_t loop_lag_us;    // how long its loop has lately kept events waiting
  uint32_t pool_queue;     // jobs that wait for a thread
  // Written by the preloaded library, to balance connections (see preload/balance.h).
  uint32_t accepts_shared;  // it accepts from the shared listener
  // High 32 bits: the number of the current counting period. Low 32 bits: connections opened minus
  // connections closed in that period.
  uint64_t recent_connections;
  uint8_t reserved[16];
};

static_assert(sizeof(PeerHeader) == 64 && sizeof(PeerEntry) == 64);

constexpr size_t peer_offset(size_t index) { return sizeof(PeerHeader) + index * sizeof(PeerEntry); }
inline constexpr size_t kPeerTableMaxSize = peer_offset(kMaxPeers);

}  // namespace kume
