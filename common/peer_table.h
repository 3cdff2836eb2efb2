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
  kPeerAccepting = 1,  // takes turns at accept: set once it listens, cleared when it drains
  kPeerReporting = 2,  // fills in the figures
};

struct PeerEntry {
  // The supervisor's part. It zeroes the entry before a spawn and after the exit.
  int32_t pid;  // 0 in a free entry, and for a moment after the spawn
  // The worker's part.
  uint32_t flags;
  uint64_t busy_since_ns;  // CLOCK_MONOTONIC when its loop last woke; 0 while it waits
  uint64_t requests;       // answered since it started
  uint32_t connections;    // open now
  uint32_t loop_lag_us;    // how long its loop has lately kept events waiting
  uint32_t pool_queue;     // jobs that wait for a thread
  // The preloaded library's part.
  uint32_t takes_turns;         // it accepts from the shared listener
  uint64_t recent_connections;  // a period's number, above the count of those opened less those closed in it
  uint8_t reserved[16];
};

static_assert(sizeof(PeerHeader) == 64 && sizeof(PeerEntry) == 64);

constexpr size_t peer_offset(size_t index) { return sizeof(PeerHeader) + index * sizeof(PeerEntry); }
inline constexpr size_t kPeerTableMaxSize = peer_offset(kMaxPeers);

}  // namespace kume
