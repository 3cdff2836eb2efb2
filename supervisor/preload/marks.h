#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

// What this process knows about each of its descriptors. A descriptor can be closed unseen, so a mark is
// checked against the socket's inode before anything is done that the program could notice.
namespace kume::preload {

enum class Kind : uint32_t { none, listener, connection, poll_set };

// The address family that the program believes a socket to have.
enum class Guise : uint32_t { actual, ipv4, ipv6, count };

// All zeroes for a descriptor of no interest.
struct Mark {
  uint32_t inode;       // for a connection, its key in the ledger
  uint32_t index : 17;  // a listener's offer, or a connection's entry in the ledger
  Kind kind : 2;
  Guise guise : 2;
  uint32_t parked : 1;  // a listener that has been replaced by a socket which is never ready; a poll set
                        // whose listeners have been
  uint32_t gated : 1;   // a private listener is in its place; a connection that came through one
  uint32_t forks : 9;   // a connection: fork_count when it was accepted
};

inline constexpr unsigned kMarksPerPage = 1024;
inline constexpr unsigned kMarkPages = 4096;
inline std::atomic<std::atomic<uint64_t>*> mark_pages[kMarkPages];

inline Mark mark_of(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kMarksPerPage * kMarkPages) return {};
  const auto* page = mark_pages[number / kMarksPerPage].load(std::memory_order_acquire);
  return page != nullptr ? std::bit_cast<Mark>(page[number % kMarksPerPage].load(std::memory_order_acquire))
                         : Mark{};
}

void set_mark(int fd, Mark mark);

template <class Visit>
void for_each_marked(Kind kind, Visit visit) {
  for (unsigned page = 0; page < kMarkPages; ++page) {
    if (mark_pages[page] == nullptr) continue;
    for (unsigned fd = page * kMarksPerPage; fd < (page + 1) * kMarksPerPage; ++fd) {
      if (mark_of(fd).kind == kind) visit(fd);
    }
  }
}

uint32_t file_inode(int fd);
// 0 unless `fd` is a socket.
uint32_t socket_inode(int fd);

// A flag for each of the lower descriptors. Unlike a mark, it never takes a system call to set.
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

// Starts following forks. `in_child` is called after each.
void follow_forks(void (*in_child)());
// Before a child is made in a way that runs no fork handler.
enum class Memory { separate, unknown };
void note_child(Memory memory);
#if defined(__x86_64__) || defined(__aarch64__)
#define KUME_SEES_VFORK
#endif

// False in the child of a vfork, which has descriptors of its own but its parent's memory.
bool marks_are_ours();
// It changes, within the range of Mark::forks, with each fork.
uint32_t fork_count();

}  // namespace kume::preload
