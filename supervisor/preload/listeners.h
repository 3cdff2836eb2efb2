#pragma once

#include <sys/time.h>

#include "preload/addresses.h"
#include "preload/fd_table.h"
#include "preload/layout.h"

// The supervisor's listeners, as this process sees them. The real socket is shared with other workers, so
// whatever the program would change on it is kept in a view instead.
namespace kume::preload {

enum class Blocking : uint8_t { unstated, yes, no };

enum class Gate : uint8_t { undecided, closed, open };

// A connection that awaits the program's `accept`.
struct Reservation {
  std::atomic<uint32_t> state;  // its socket's inode, while there is one
  std::atomic<int> fd;
  Endpoint peer;
};

// A descriptor of the library's own, which the program may have closed.
struct KeptDescriptor {
  int fd;
  uint32_t inode;

  // Passes ownership to the caller; -1 if the program has closed it.
  int take();
};

struct ListenerView {
  OfferSet served;   // more than one in a bundle
  Endpoint address;  // what getsockname reports
  timeval timeout;   // SO_RCVTIMEO
  std::atomic<Blocking> blocking;
  std::atomic<bool> polled;     // the program waits on it with poll, select or epoll
  std::atomic<bool> shut;       // the program has called shutdown on it
  std::atomic<bool> reserving;  // those waits accept before they report it: see accepting.h
  // 1 + the epoll fd that watches it level-triggered, with `plain_fd` as the event's data; 0 if there is
  // none.
  std::atomic<int> plain_set;
  std::atomic<int> plain_fd;
  Reservation reservation;
  uint32_t forks_at_bind;
  std::atomic<bool> passed_on;  // it has been sent to another process
  std::atomic<Gate> gate;
  std::atomic<bool> accepts;  // this process has called `accept` on it
  std::atomic<bool> waited_since_admission;
  KeptDescriptor kept;         // the shared listener, while the gate is closed
  std::atomic<bool> searched;  // search_poll_sets has been run for it
  bool serves_both_families;   // it also stands for the program's IPv4 socket

  bool bundled() const { return (served & (served - 1)) != 0; }
};

// `info` must be that of a listener.
ListenerView& view_of(FdInfo info);
ListenerView& track_listener(int fd, uint32_t offer, ApparentFamily apparent_family);

// Null unless `fd` is one of the supervisor's listeners, whether bound, inherited or received. It is tracked
// from then on.
ListenerView* identify_listener(int fd);

// Like `identify_listener`, but only for descriptors that are tracked already, so others cost no system call.
ListenerView* known_listener(int fd);

// A try-lock, held while a listener is replaced. It never waits, since a signal handler may interrupt its
// holder.
class SwapLock {
 public:
  SwapLock();
  SwapLock(const SwapLock&) = delete;
  ~SwapLock();
  explicit operator bool() const { return held_; }

 private:
  bool held_;
};

enum class Role { serving, gated, parked };
// Makes every descriptor of the view refer to `replacement`. It needs the SwapLock.
void swap_listener(const ListenerView& view, int replacement, Role role);

void knock(Endpoint listener);

// Puts a socket that is never ready in the listener's place, so that the program neither spins on
// connections that it may not accept, nor notices when the listener is shut down.
void park_listener(int fd);

// Call this after a listener's descriptor has been closed. It resets the view if that was the last one.
void note_listener_closed(FdInfo info);

// Call this in the child of a fork, which may not wait for connections the way that its parent does.
void forget_waits();
inline std::atomic<bool> waits_forgotten;

// Set while the program may be about to wait on a listener with epoll for the first time.
inline std::atomic<bool> expecting_wait;
// Tells the supervisor that the program waits for connections, or accepts them.
void announce_waiting();

}  // namespace kume::preload
