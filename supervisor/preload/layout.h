#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "preload/framing.h"

// What the preloaded library and the supervisor agree on.
namespace kume::preload {

// KUME_LEASE names the supervisor's datagram socket, as NOTIFY_SOCKET does: programs unset that one.
// KUME_LEASE_0 and so on describe the listeners: `INODE PORT HTTP HOST-OR-PATH`, where HTTP is 0 or 1.
inline constexpr char kLeaseVariable[] = "KUME_LEASE";
inline constexpr uint32_t kMaxOffers = 64;

// Datagrams to the supervisor: a verb, a space and a number. The first two carry a socket, on which the
// supervisor replies with a descriptor. If that socket closes instead, the request was dropped.
namespace verb {
inline constexpr std::string_view kAttach = "KUME_ATTACH";    // asks for the Ledger's memory
inline constexpr std::string_view kBorrow = "KUME_BORROW";    // asks for the listener with this index
inline constexpr std::string_view kLoaded = "KUME_LOADED";    // the worker's main process has the library
inline constexpr std::string_view kWaiting = "KUME_WAITING";  // Ledger::waiting has been set
inline constexpr std::string_view kSweep = "KUME_SWEEP";      // Ledger::used has reached sweep_at
inline constexpr std::string_view kOther = "KUME_OTHER";      // it listens on this port, which is not offered
inline constexpr std::string_view kTaken = "KUME_TAKEN";      // it found this port in use
}  // namespace verb

// Wraps every 49 days, so only differences mean anything.
inline uint32_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<uint32_t>(now.tv_sec) * 1000 + now.tv_nsec / 1'000'000;
}

struct Connection {
  std::atomic<uint32_t> active_at;  // coarse_milliseconds
  // Another descriptor may refer to it, so a close proves nothing, and the supervisor frees the entry.
  std::atomic<uint8_t> shared;
  std::atomic<uint8_t> let_go;    // closed, by one of several holders, and not used since
  std::atomic<uint8_t> reserved;  // accepted by the library, and not yet by the program
  Conversation conversation;
};

// The memory that all the processes of one worker share with the supervisor. It starts as zeroes, and
// pages that are never touched cost nothing.
struct Ledger {
  static constexpr uint32_t kMagic = 0x314C'4D4B;  // "KML1"; a new layout needs a new one
  static constexpr uint32_t kCapacity = 1 << 17;
  static constexpr uint32_t kFirstSweep = 2048;

  uint32_t magic;

  // A process raises `accepting` before it reads `retired`, and lowers it once the connection is entered.
  // The supervisor reads them in the other order, so no connection escapes both.
  std::atomic<uint32_t> retired;
  std::atomic<uint32_t> accepting;
  std::atomic<uint32_t> waiting;
  std::atomic<uint32_t> overflowed;  // a connection found no entry
  std::atomic<uint32_t> used;        // entries
  std::atomic<uint32_t> extent;      // no entry from here on has been used
  std::atomic<uint32_t> sweep_at;

  // The supervisor's notes, kept here for its successor.
  struct Listener {
    uint32_t inode;
    uint16_t family;
    uint16_t port;
  };
  uint32_t loaded;
  uint32_t attached;
  uint32_t other_port;
  uint32_t taken_port;
  uint32_t listener_count;
  Listener listeners[kMaxOffers];

  std::atomic<uint32_t> inodes[kCapacity];  // of each entry's socket; 0 if the entry is free
  Connection connections[kCapacity];

  // Frees the entry, unless it has passed to another socket.
  void release(uint32_t index, uint32_t inode) {
    if (inodes[index].compare_exchange_strong(inode, 0)) --used;
  }
};

}  // namespace kume::preload
