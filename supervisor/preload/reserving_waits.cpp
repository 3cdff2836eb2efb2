#include "preload/reserving_waits.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "preload/accepting.h"
#include "preload/gate.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kMillisecond = 1'000'000;
constexpr short kReadable = POLLIN | POLLRDNORM;

std::atomic<bool> has_plain_set;

int64_t nanoseconds(timespec time) {
  return std::min<int64_t>(time.tv_sec, INT_MAX) * kSecond + time.tv_nsec;
}

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return nanoseconds(time);
}

bool is_listener(int fd) { return fd_info(fd).kind == Kind::listener; }

bool should_report(int fd, bool readable) {
  view_of(fd_info(fd)).reserving = true;
  return has_reserved(fd) || (readable && reserve(fd));
}

// `wait` takes a timeout. `settle` corrects its events, and their count. A wait whose only event was taken by
// another worker goes on, since the program would mistake a result of 0 for its timeout.
template <class Wait, class Settle>
int wait_until(Deadline& deadline, Wait wait, Settle settle) {
  static constexpr timespec kAtOnce{};
  static constexpr timespec kGatedSlice{0, 200 * kMillisecond};
  for (bool no_wait = reservations > 0;; no_wait = false) {
    const timespec* limit = no_wait ? &kAtOnce : deadline.left();
    // poll and select go on sleeping on a private listener after another thread has replaced it.
    if (gated_views > 0 && (limit == nullptr || nanoseconds(*limit) > nanoseconds(kGatedSlice)))
      limit = &kGatedSlice;
    const int found = wait(limit);
    if (found < 0) return found;
    const int kept = settle(found);
    const timespec* left = kept == 0 ? deadline.left() : nullptr;
    if (kept > 0 || (left != nullptr && nanoseconds(*left) == 0)) return kept;
  }
}

}  // namespace

Deadline::Deadline(const timespec* timeout) {
  if (timeout != nullptr) end_ = now() + nanoseconds(*timeout);
}

Deadline::Deadline(int milliseconds) {
  if (milliseconds >= 0) end_ = now() + milliseconds * kMillisecond;
}

const timespec* Deadline::left() {
  if (end_ == -1) return nullptr;
  const int64_t rest = std::max<int64_t>(end_ - now(), 0);
  left_ = {static_cast<time_t>(rest / kSecond), static_cast<long>(rest % kSecond)};
  return &left_;
}

std::optional<int> reserving_poll(std::span<pollfd> watched, Deadline deadline, const sigset_t* mask) {
  const auto concerned = [](const pollfd& item) {
    return (item.events & kReadable) != 0 && is_listener(item.fd);
  };
  if (std::ranges::none_of(watched, concerned)) return std::nullopt;
  const auto wait = [&](const timespec* limit) {
    return NEXT(ppoll)(watched.data(), watched.size(), limit, mask);
  };
  return wait_until(deadline, wait, [&](int found) {
    for (pollfd& item : watched) {
      if (!concerned(item) || (item.revents & POLLNVAL) != 0) continue;
      const bool readable = item.revents != 0;
      const bool told = should_report(item.fd, readable);
      if (told != readable) item.revents = told ? item.events & kReadable : 0;
      found += int{told} - int{readable};
    }
    return found;
  });
}

std::optional<int> reserving_select(int count, fd_set* readable, fd_set* writable, fd_set* failed,
                                    Deadline& deadline, const sigset_t* mask) {
  if (readable == nullptr) return std::nullopt;
  bool concerned = false;
  // Beyond FD_SETSIZE the sets would not fit into the copies that a second wait needs.
  for (int fd = 0; fd < std::min(count, FD_SETSIZE); ++fd) {
    if (!FD_ISSET(fd, readable) || !is_listener(fd)) continue;
    concerned = count <= FD_SETSIZE;
    view_of(fd_info(fd)).reserving = concerned;
  }
  if (!concerned) return std::nullopt;

  // A program's sets may be no longer than `count` needs.
  const size_t size = (count + NFDBITS - 1) / NFDBITS * sizeof(fd_mask);
  fd_set* const sets[] = {readable, writable, failed};
  fd_set asked[std::size(sets)]{};
  for (size_t i = 0; i < std::size(sets); ++i) {
    if (sets[i] != nullptr) std::memcpy(&asked[i], sets[i], size);
  }
  const auto wait = [&](const timespec* limit) {
    for (size_t i = 0; i < std::size(sets); ++i) {
      if (sets[i] != nullptr) std::memcpy(sets[i], &asked[i], size);
    }
    return NEXT(pselect)(count, readable, writable, failed, limit, mask);
  };
  return wait_until(deadline, wait, [&](int found) {
    for (int fd = 0; fd < count; ++fd) {
      if (!FD_ISSET(fd, &asked[0]) || !is_listener(fd)) continue;
      const bool was_set = FD_ISSET(fd, readable);
      const bool told = should_report(fd, was_set);
      FD_CLR(fd, readable);
      if (told) FD_SET(fd, readable);
      found += int{told} - int{was_set};
    }
    return found;
  });
}

std::optional<int> reserving_epoll(int set, epoll_event* events, int room, Deadline deadline,
                                   const sigset_t* mask) {
  if (!has_plain_set) return std::nullopt;
  const auto concerned = [&](int fd) {
    if (!is_listener(fd)) return false;
    const ListenerView& view = view_of(fd_info(fd));
    return view.plain_set == set + 1 && view.plain_fd == fd;
  };
  const auto wait = [&](const timespec* limit) {
    const int64_t milliseconds =
        limit != nullptr ? (nanoseconds(*limit) + kMillisecond - 1) / kMillisecond : -1;
    return NEXT(epoll_pwait)(set, events, room, std::min<int64_t>(milliseconds, INT_MAX), mask);
  };
  return wait_until(deadline, wait, [&](int found) {
    const bool untaken = reservations > 0;
    epoll_event* end = std::remove_if(events, events + found, [&](epoll_event event) {
      return concerned(event.data.fd) && !should_report(event.data.fd, true);
    });
    if (untaken) {
      for_each_tracked(Kind::listener, [&](int fd) {
        const auto same = [&](epoll_event event) { return event.data.fd == fd; };
        if (end < events + room && concerned(fd) && std::none_of(events, end, same) && has_reserved(fd)) {
          *end++ = {EPOLLIN, {.fd = fd}};
        }
      });
    }
    return static_cast<int>(end - events);
  });
}

void note_registration(int set, int fd, const epoll_event* event) {
  const bool plain = event != nullptr && event->data.fd == fd &&
                     (event->events & (EPOLLIN | EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE)) == EPOLLIN;
  ListenerView& view = view_of(fd_info(fd));
  // If it also polls the listener, a connection that was reserved for that would never show in this set.
  if (event != nullptr && !plain) handles_eagain = true;
  if (plain) {
    view.plain_fd = fd;
    view.plain_set = set + 1;
    has_plain_set = true;
  } else if (view.plain_set == set + 1 && view.plain_fd == fd) {
    view.plain_set = 0;
  }
}

}  // namespace kume::preload
