#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

// What this process knows about each of its descriptors. One can be closed without the library noticing, so
// its FdInfo is checked against the socket's inode before anything is done that the program could see.
namespace kume::preload {

enum class Kind : uint32_t { none, listener, connection, poll_set };

// The address family that the program believes a socket to have.
enum class ApparentFamily : uint32_t { actual, ipv4, ipv6, count };

// All zeroes for a descriptor of no interest.
struct FdInfo {
  uint32_t inode;       // for a connection, its key in the connection table
  uint32_t index : 17;  // a listener's offer, or a connection's entry in the connection table
  Kind kind : 2;
  ApparentFamily apparent_family : 2;
  uint32_t parked : 1;  // see park_listener; for an epoll set, its listeners are parked
  uint32_t gated : 1;   // it is a private listener for now, or was accepted from one
  uint32_t forks : 9;   // a connection: fork_count when it was accepted
};

inline constexpr unsigned kFdsPerPage = 1024;
inline constexpr unsigned kFdPages = 4096;
inline std::atomic<std::atomic<uint64_t>*> fd_pages[kFdPages];

inline FdInfo fd_info(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kFdsPerPage * kFdPages) return {};
  const auto* page = fd_pages[number / kFdsPerPage].load(std::memory_order_acquire);
  return page != nullptr ? std::bit_cast<FdInfo>(page[number % kFdsPerPage].load(std::memory_order_acquire))
                         : FdInfo{};
}

void set_fd_info(int fd, FdInfo info);

template <class Visit>
void for_each_tracked(Kind kind, Visit visit) {
  for (unsigned page = 0; page < kFdPages; ++page) {
    if (fd_pages[page] == nullptr) continue;
    for (unsigned fd = page * kFdsPerPage; fd < (page + 1) * kFdsPerPage; ++fd) {
      if (fd_info(fd).kind == kind) visit(fd);
    }
  }
}

uint32_t file_inode(int fd);
// 0 unless `fd` is a socket.
uint32_t socket_inode(int fd);

// A flag for each descriptor below 65536. Unlike an FdInfo, which may need a page mapped, it never takes a
// system call to set.
class DescriptorFlags {
 public:
  bool has(int fd) const {
    return covers(fd) && (words_[fd / 64].load(std::memory_order_relaxed) & bit(fd)) != 0;
  }
  void set(int fd) {
    if (covers(fd)) words_[fd / 64] |= bit(fd);
  }
  // Clears it, and tells whether it was set.
  bool take(int fd) { return has(fd) && (words_[fd / 64].fetch_and(~bit(fd)) & bit(fd)) != 0; }

 private:
  static constexpr int kCount = 1 << 16;
  static bool covers(int fd) { return fd >= 0 && fd < kCount; }
  static uint64_t bit(int fd) { return uint64_t{1} << fd % 64; }
  std::atomic<uint64_t> words_[kCount / 64];
};

// A sandbox may trap any system call that the program would not make itself. So until a process is known to
// hold a listener or a connection of ours, the library goes only by what the program's own calls show.
inline std::atomic<bool> holds_lent_socket;
inline std::atomic<bool> sandboxed;           // it has installed a seccomp filter
inline DescriptorFlags received_descriptors;  // sent by another process, and not looked at yet
inline DescriptorFlags foreign_listeners;     // known not to be ours

// Registers the fork handlers. `in_child` is called in each child.
void follow_forks(void (*in_child)());
// Whether a child may share this process's memory.
enum class Memory { separate, unknown };
// Call this before creating a process in a way that runs no fork handler.
void note_child(Memory memory);
#if defined(__x86_64__) || defined(__aarch64__)
#define KUME_SEES_VFORK
#endif

// False in the child of a vfork, which has descriptors of its own but its parent's memory.
bool owns_fd_table();
// The number of forks so far, wrapped to fit FdInfo::forks.
uint32_t fork_count();

}  // namespace kume::preload
