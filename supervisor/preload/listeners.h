#pragma once

#include <sys/time.h>

#include "preload/addresses.h"
#include "preload/layout.h"
#include "preload/marks.h"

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

  // Gives it up to the caller; -1 if it is gone.
  int take();
};

struct View {
  OfferSet served;   // more than one in a bundle
  Endpoint address;  // what getsockname reports
  timeval timeout;   // SO_RCVTIMEO
  std::atomic<Blocking> blocking;
  std::atomic<bool> polled;     // the program waits on it with poll, select or epoll
  std::atomic<bool> shut;       // the program has called shutdown on it
  std::atomic<bool> reserving;  // those waits reserve what they report
  // One more than the epoll set that reports it as `plain_fd`, level-triggered; or 0.
  std::atomic<int> plain_set;
  std::atomic<int> plain_fd;
  Reservation reservation;
  uint32_t forks_at_bind;
  std::atomic<bool> passed_on;  // it has been sent to another process
  std::atomic<Gate> gate;
  std::atomic<bool> accepts;  // this process has called `accept` on it
  std::atomic<bool> told_of_admission;
  KeptDescriptor kept;         // the shared listener, while the gate is closed
  std::atomic<bool> searched;  // its places in epoll sets have been looked for
  bool serves_both_families;   // it also stands for the program's IPv4 socket

  bool bundled() const { return (served & (served - 1)) != 0; }
};

// The view of a listener's mark.
View& view_of(Mark mark);
View& mark_listener(int fd, uint32_t offer, Guise guise);

// Null unless `fd` is one of the listeners, however it came here; it is then marked.
View* identify_listener(int fd);

// The same, but it makes no system call for a descriptor that is not marked.
View* known_listener(int fd);

// Held while a listener is replaced. It never waits, since a signal handler may be the second to ask.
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
void swap_listener(const View& view, int replacement, Role role);

void knock(Endpoint listener);

// Puts a socket that is never ready in the listener's place, so that the program neither spins on
// connections that it may not accept, nor notices when the listener is shut down.
void park_listener(int fd);

// After the last descriptor of a view may have been closed.
void note_listener_closed(Mark mark);

// In the child of a fork, which need not wait for connections as its parent does.
void forget_waits();
inline std::atomic<bool> waits_forgotten;

// Set while the program may be about to wait on a listener with epoll for the first time.
inline std::atomic<bool> expecting_wait;
// The program waits for connections, or accepts them.
void announce_waiting();

}  // namespace kume::preload
