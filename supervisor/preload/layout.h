#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "preload/framing.h"

// What the preloaded library and the supervisor agree on.
namespace kume::preload {

// KUME_LEASE names the supervisor's datagram socket, as NOTIFY_SOCKET does: programs unset that one.
// KUME_LEASE_0 and so on describe the listeners: `INODE PORT DECLARED HOST-OR-PATH`.
inline constexpr char kLeaseVariable[] = "KUME_LEASE";
// For a gated worker, KUME_LEASE_PRIVATE_0 and so on describe the private listeners in the same way; an
// abstract name has `@` for its leading zero.
inline constexpr char kPrivateVariable[] = "KUME_LEASE_PRIVATE";
inline constexpr uint32_t kMaxOffers = 64;

// A bit for each offer.
using OfferSet = uint64_t;
inline bool has_offer(OfferSet set, size_t offer) { return (set >> offer & 1) != 0; }

// What the configuration says that a listener speaks.
enum class Declared : uint8_t { nothing, http, opaque };

// Why a process asks for the ledger.
enum class Purpose : uint32_t { serving, looking };

// Datagrams to the supervisor: a verb, a space and a number. The first three carry a socket, on which the
// supervisor replies with a descriptor. If that socket closes instead, the request was dropped.
namespace verb {
inline constexpr std::string_view kAttach = "KUME_ATTACH";    // asks for the Ledger's memory, with a Purpose
inline constexpr std::string_view kBorrow = "KUME_BORROW";    // asks for the listener with this index
inline constexpr std::string_view kPrivate = "KUME_PRIVATE";  // asks for its private listener
inline constexpr std::string_view kLoaded = "KUME_LOADED";    // the worker's main process has the library
inline constexpr std::string_view kWaiting = "KUME_WAITING";  // Ledger::waiting has been set
inline constexpr std::string_view kSweep = "KUME_SWEEP";      // Ledger::used has reached sweep_at
inline constexpr std::string_view kTaken = "KUME_TAKEN";      // it found this port in use
}  // namespace verb

// Wraps every 49 days, so only differences mean anything.
inline uint32_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<uint32_t>(now.tv_sec) * 1000 + now.tv_nsec / 1'000'000;
}

// A TCP connection is known by its client's address, which `accept` gives for nothing; its inode would cost a
// system call. `host` is the address's last four bytes. Both are in network order. It is never 0.
inline uint32_t client_key(uint32_t host, uint16_t port) {
  return (host * 0x9E37'79B1 >> 16 << 16 | port) | (port == 0);
}

// A client that has closed a connection can't be told from one that has only finished sending.
enum class Client : uint8_t { present, finished_sending, gone };

struct Connection {
  std::atomic<uint32_t> active_at;  // coarse_milliseconds
  // Another descriptor may refer to it, so a close proves nothing, and the supervisor frees the entry.
  std::atomic<uint8_t> shared;
  std::atomic<uint8_t> let_go;    // closed, by one of several holders, and not used since
  std::atomic<uint8_t> reserved;  // accepted by the library, and not yet by the program
  std::atomic<Client> client;
  Conversation conversation;
};
static_assert(sizeof(Connection) == 152, "running workers have this layout");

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
  uint32_t unused;
  uint32_t taken_port;
  uint32_t listener_count;
  Listener listeners[kMaxOffers];

  std::atomic<uint32_t> keys[kCapacity];  // each entry's `client_key`, or its inode; 0 if the entry is free
  Connection connections[kCapacity];

  // The ledger of a worker that Kume 0.1 started ends here, and what follows then reads as zeroes.
  char gap[65536];  // so that it shares no page with the rest

  // See gate.h for these four.
  std::atomic<uint32_t> gated;
  std::atomic<OfferSet> attended;    // a process has put their private listeners in place
  std::atomic<OfferSet> redirected;  // a process has connected to their private listeners
  uint32_t trusted_users[2];

  std::atomic<OfferSet> unbound;      // no process has bound or used these yet
  std::atomic<uint32_t> untested;     // no process has called `accept` through the library yet
  std::atomic<uint32_t> closing;      // answers get `Connection: close`, though it is not retired yet
  std::atomic<uint32_t> signalled;    // it has had its stop signal
  std::atomic<uint32_t> abandoned;    // requests whose connections the program has closed since then
  std::atomic<uint32_t> last_active;  // `active_at` of the latest connection to be closed, or 0

  uint32_t takes_client_keys;
  // For the entries that are `shared`, if it is known. Those linger after their sockets have gone, long
  // enough for another connection to have the same key.
  std::atomic<uint32_t> inodes[kCapacity];

  // The surest name of the entry's socket.
  uint32_t identity(uint32_t index) const {
    const uint32_t inode = connections[index].shared != 0 ? inodes[index].load() : 0;
    return inode != 0 ? inode : keys[index].load();
  }

  // Frees the entry, unless it has passed to another socket.
  void release(uint32_t index, uint32_t key) {
    const uint32_t active_at = connections[index].active_at.load(std::memory_order_relaxed);
    // Or the next connection would for a moment have this one's inode.
    if (connections[index].shared != 0 && keys[index] == key) connections[index].shared = 0;
    if (!keys[index].compare_exchange_strong(key, 0)) return;
    --used;
    const uint32_t latest = last_active.load(std::memory_order_relaxed);
    if (latest == 0 || static_cast<int32_t>(active_at - latest) > 0)
      last_active.store(active_at, std::memory_order_relaxed);
  }
};

// Null, with errno set, unless the file has the size of a ledger. Undo it with munmap.
inline Ledger* map_ledger(int fd) {
  constexpr size_t kOldSize = offsetof(Ledger, connections) + sizeof(Ledger::connections);
  static_assert(kOldSize == 20'447'800, "running workers have this layout");
  struct stat status;
  if (fstat(fd, &status) < 0) return nullptr;
  errno = EINVAL;
  if (status.st_size != sizeof(Ledger) && status.st_size != kOldSize) return nullptr;
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* memory = mmap(nullptr, sizeof(Ledger), kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  if (mmap(memory, status.st_size, kAccess, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    munmap(memory, sizeof(Ledger));
    return nullptr;
  }
  madvise(memory, sizeof(Ledger), MADV_DONTDUMP);
  return static_cast<Ledger*>(memory);
}

}  // namespace kume::preload
