#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "common/answer_counters.h"
#include "preload/framing.h"

// What the preloaded library and the supervisor agree on.
namespace kume::preload {

// KUME_LEASE names the supervisor's datagram socket, as NOTIFY_SOCKET does: programs unset that one.
// KUME_LEASE_0 and so on describe the listeners: `INODE PORT DECLARED HOST-OR-PATH`.
inline constexpr char kSocketVariable[] = "KUME_LEASE";
// For a gated worker, KUME_LEASE_PRIVATE_0 and so on describe the private listeners in the same way; an
// abstract name has `@` for its leading zero.
inline constexpr char kPrivateVariable[] = "KUME_LEASE_PRIVATE";
inline constexpr uint32_t kMaxOffers = 64;

// An offer is a listener that the supervisor can lend to this worker, known by its index. A set has a bit for
// each.
using OfferSet = uint64_t;
inline bool has_offer(OfferSet set, size_t offer) { return (set >> offer & 1) != 0; }

// What the configuration says that a listener speaks.
enum class Declared : uint8_t { nothing, http, opaque };

// Why a process asks for the connection table: to serve a listener, or only to read the worker's state.
enum class Purpose : uint32_t { serving, inspecting };

// Datagrams to the supervisor: a verb, a space and a number. The first three carry a socket, on which the
// supervisor replies with a descriptor. If that socket closes instead, the request was dropped.
namespace request_name {
inline constexpr std::string_view kAttach =
    "KUME_ATTACH";  // asks for the ConnectionTable's memory, with a Purpose
inline constexpr std::string_view kBorrow = "KUME_BORROW";    // asks for the listener with this index
inline constexpr std::string_view kPrivate = "KUME_PRIVATE";  // asks for its private listener
inline constexpr std::string_view kLoaded = "KUME_LOADED";    // the worker's main process has the library
inline constexpr std::string_view kWaiting = "KUME_WAITING";  // ConnectionTable::waiting has been set
inline constexpr std::string_view kSweep = "KUME_SWEEP";      // ConnectionTable::used has reached sweep_at
inline constexpr std::string_view kTaken = "KUME_TAKEN";      // binding this port failed with EADDRINUSE
}  // namespace request_name

// Wraps every 49 days, so only differences mean anything.
inline uint32_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<uint32_t>(now.tv_sec) * 1000 + now.tv_nsec / 1'000'000;
}

// The key of a TCP connection in the table; never 0. It comes from the client's address, which `accept`
// returns anyway, whereas the inode would cost a system call. `host` is the address's last four bytes. Both
// arguments are in network order.
inline uint32_t client_key(uint32_t host, uint16_t port) {
  return (host * 0x9E37'79B1 >> 16 << 16 | port) | (port == 0);
}

// A client that has closed a connection can't be told from one that has only finished sending.
enum class Client : uint8_t { present, finished_sending, gone };

struct Connection {
  std::atomic<uint32_t> active_at;  // coarse_milliseconds
  // Another descriptor may refer to it, so a close proves nothing, and the supervisor frees the entry.
  std::atomic<uint8_t> shared;
  std::atomic<uint8_t> closed_by_one;  // one of several holders has closed it, and none has used it since
  std::atomic<uint8_t> reserved;       // accepted by the library, and not yet by the program
  std::atomic<Client> client;
  Conversation conversation;
};
static_assert(sizeof(Connection) == 152, "running workers have this layout");

// The memory that all the processes of one worker share with the supervisor. It starts as zeroes, and
// pages that are never touched cost nothing.
struct ConnectionTable {
  static constexpr uint32_t kMagic = 0x314C'4D4B;  // "KML1"; a new layout needs a new one
  static constexpr uint32_t kCapacity = 1 << 17;
  static constexpr uint32_t kFirstSweep = 2048;

  uint32_t magic;

  // A process raises `accepting` before it reads `retired`, and lowers it once the connection has its entry.
  // The supervisor sets `retired` before it reads `accepting`, so no connection is accepted unnoticed.
  std::atomic<uint32_t> retired;     // the worker must accept no more
  std::atomic<uint32_t> accepting;   // calls of accept in progress
  std::atomic<uint32_t> waiting;     // the program has waited for connections, or tried to accept one
  std::atomic<uint32_t> overflowed;  // a connection found no free entry
  std::atomic<uint32_t> used;        // entries in use
  std::atomic<uint32_t> extent;      // no entry from this index on has been used
  std::atomic<uint32_t> sweep_at;  // at this many entries, ask the supervisor to free those of closed sockets

  // Written by the supervisor, and kept here so that a restarted supervisor finds them.
  struct Listener {
    uint32_t inode;
    uint16_t family;
    uint16_t port;
  };
  uint32_t loaded;    // kLoaded has arrived
  uint32_t attached;  // kAttach has arrived, with Purpose::serving
  uint32_t unused;
  uint32_t taken_port;
  uint32_t listener_count;
  Listener listeners[kMaxOffers];

  std::atomic<uint32_t> keys[kCapacity];  // each entry's `client_key`, or its inode; 0 if the entry is free
  Connection connections[kCapacity];

  // The connection table of a worker that Kume 0.1 started ends here, and what follows then reads as zeroes.
  char gap[65536];  // so that it shares no page with the rest

  // For the gate: see gate.h.
  std::atomic<uint32_t> gated;
  std::atomic<OfferSet> switched_to_private;  // offers whose private listener a process now uses
  std::atomic<OfferSet> redirected;           // offers whose private listener the worker has connected to
  uint32_t trusted_users[2];

  std::atomic<OfferSet> unbound;         // offers that no process has bound or used yet
  std::atomic<uint32_t> never_accepted;  // no process has called `accept` through the library yet
  std::atomic<uint32_t> closing;         // answers get `Connection: close`, though it is not retired yet
  std::atomic<uint32_t> signalled;       // it has had its stop signal
  std::atomic<uint32_t> abandoned;       // requests whose connections the program has closed since then
  std::atomic<uint32_t> last_active;     // `active_at` of the latest connection to be closed, or 0

  uint32_t takes_client_keys;        // if 0, as under Kume 0.1, every key is an inode
  std::atomic<uint32_t> unanswered;  // requests whose connections the program has closed with no answer
  AnswerCounters answers;
  // The socket's inode, if known, for entries that are `shared`. Such an entry outlives its socket, long
  // enough for another connection to have the same key.
  std::atomic<uint32_t> inodes[kCapacity];
  std::atomic<uint64_t> asked_at[kCapacity];  // when the latest request began to be read, in microseconds

  // What identifies the entry's socket best: its inode if known, or else its key.
  uint32_t identity(uint32_t index) const {
    const uint32_t inode = connections[index].shared != 0 ? inodes[index].load() : 0;
    return inode != 0 ? inode : keys[index].load();
  }

  // Frees the entry, unless it has passed to another socket.
  void release(uint32_t index, uint32_t key) {
    const uint32_t active_at = connections[index].active_at.load(std::memory_order_relaxed);
    // Clear `shared` first, or `identity` would briefly give this inode for the entry's next connection.
    if (connections[index].shared != 0 && keys[index] == key) connections[index].shared = 0;
    if (!keys[index].compare_exchange_strong(key, 0)) return;
    --used;
    const uint32_t latest = last_active.load(std::memory_order_relaxed);
    if (latest == 0 || static_cast<int32_t>(active_at - latest) > 0)
      last_active.store(active_at, std::memory_order_relaxed);
  }
};

// Null, with errno set, unless the file has the size of a connection table. Undo it with munmap.
inline ConnectionTable* map_connection_table(int fd) {
  constexpr size_t kOldSize = offsetof(ConnectionTable, connections) + sizeof(ConnectionTable::connections);
  static_assert(kOldSize == 20'447'800, "running workers have this layout");
  struct stat status;
  if (fstat(fd, &status) < 0) return nullptr;
  errno = EINVAL;
  if (status.st_size != sizeof(ConnectionTable) && status.st_size != kOldSize) return nullptr;
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* memory =
      mmap(nullptr, sizeof(ConnectionTable), kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  if (mmap(memory, status.st_size, kAccess, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    munmap(memory, sizeof(ConnectionTable));
    return nullptr;
  }
  madvise(memory, sizeof(ConnectionTable), MADV_DONTDUMP);
  return static_cast<ConnectionTable*>(memory);
}

}  // namespace kume::preload
