#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include <optional>
#include <span>

// Versions of poll, select and epoll_wait that report a listener as readable only while a connection is
// reserved for the program (see accepting.h). Each returns nothing if it does not apply, and the caller then
// makes the program's original call.
namespace kume::preload {

class Deadline {
 public:
  // Null or negative for none.
  explicit Deadline(const timespec* timeout);
  explicit Deadline(int milliseconds);

  // Null if there is no deadline.
  const timespec* left();

 private:
  int64_t end_ = -1;  // monotonic nanoseconds
  timespec left_{};
};

std::optional<int> reserving_poll(std::span<pollfd> watched, Deadline deadline, const sigset_t* mask);
std::optional<int> reserving_select(int count, fd_set* readable, fd_set* writable, fd_set* failed,
                                    Deadline& deadline, const sigset_t* mask);
std::optional<int> reserving_epoll(int set, epoll_event* events, int room, Deadline deadline,
                                   const sigset_t* mask);

// After a successful epoll_ctl on a listener; `event` is null for a removal.
void note_registration(int set, int fd, const epoll_event* event);

}  // namespace kume::preload
