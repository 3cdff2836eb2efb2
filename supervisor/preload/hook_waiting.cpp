// The calls that wait for events. Seeing one on a listener is the quickest way to learn that the program
// takes connections; for a program that waits some other way, the supervisor makes a test connection.

#include <cstdlib>

#include "preload/accepting.h"
#include "preload/gate.h"
#include "preload/next.h"
#include "preload/poll_sets.h"
#include "preload/reserving_waits.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

// Whether a wait must go through reserving_waits.h. It also closes this process's copy of a reserved
// connection that a forked child has accepted.
bool may_reserve() {
  if (reservations > 0) for_each_tracked(Kind::listener, has_reserved);
  return connection_table != nullptr && holds_lent_socket &&
         (!handles_eagain || reservations > 0 || gated_views > 0);
}

// True if `fd` is a listener that had not been polled before.
bool note_polled(int fd) {
  const FdInfo info = fd_info(fd);
  if (info.kind != Kind::listener || view_of(info).polled) return false;
  ListenerView* view = identify_listener(fd);
  if (view != nullptr) view->polled = true;
  return view != nullptr;
}

void note_wait(int fd) {
  if (fd_info(fd).kind != Kind::listener) return;
  if (note_polled(fd)) announce_waiting();
  if (ListenerView& view = view_of(fd_info(fd)); view.gate != Gate::open && known_listener(fd) != nullptr)
    update_gate(fd, view);
}

// Wraps poll and ppoll. The supervisor shuts the listener down at a stop, and a program might take the
// POLLHUP for a fatal error. It is reported as readable instead, and accept then finds nothing.
template <class Timeout, class Call>
int polling(std::span<pollfd> watched, Timeout timeout, const sigset_t* mask, Call call) {
  if (!holds_lent_socket || watched.data() == nullptr) return call();
  for (const pollfd& item : watched) {
    if ((item.events & (POLLIN | POLLRDNORM)) != 0) note_wait(item.fd);
  }
  const auto reserved = may_reserve() ? reserving_poll(watched, Deadline(timeout), mask) : std::nullopt;
  const int result = reserved ? *reserved : call();
  for (pollfd& item : watched) {
    if (result <= 0 || (item.revents & POLLHUP) == 0) continue;
    const FdInfo info = fd_info(item.fd);
    if (info.kind == Kind::listener && !info.parked && item.events != 0)
      item.revents = item.events & ~POLLOUT;
  }
  return result;
}

void before_select(int count, const fd_set* readable) {
  if (!holds_lent_socket) return;
  for (int fd = 0; readable != nullptr && fd < count && fd < FD_SETSIZE; ++fd) {
    if (FD_ISSET(fd, readable)) note_wait(fd);
  }
}

void check_poll_set(int set) {
  if (!expecting_wait) return;
  const KeepErrno keep;
  if (watches_a_listener(set)) announce_waiting();
}

// Parks the listeners, the first time that the set returns events after the worker has been retired. Those
// events may include the listener's hang-up, which is hidden.
void leave_poll_set(int set, std::span<epoll_event> events) {
  if (fd_info(set).parked) return;
  const KeepErrno keep;
  hide_hang_ups(set, events);
  for_each_tracked(Kind::listener, park_listener);
  set_fd_info(set, FdInfo{.kind = Kind::poll_set, .parked = 1});
}

template <class Timeout, class Call>
int waiting_on(int set, epoll_event* events, int room, Timeout timeout, const sigset_t* mask, Call own_call) {
  if (offers().empty()) return own_call();
  const bool starting = still_starting();
  const auto call = [&] {
    if (holds_lent_socket && (gated_views > 0 || waits_forgotten || starting)) {
      for_each_listener_in(set, [](int fd) {
        waits_forgotten = false;
        note_wait(fd);
      });
    }
    const auto reserved =
        may_reserve() ? reserving_epoll(set, events, room, Deadline(timeout), mask) : std::nullopt;
    return reserved ? *reserved : own_call();
  };
  // Until the worker is ready, the set's FdInfo::index is 1 while a thread sleeps on it. epoll_ctl then knows
  // that a listener which it adds is being waited on at once.
  if (!starting) {
    note_poll_set(set);
    const int result = call();
    if (result > 0 && holds_lent_socket && connection_table.load()->retired != 0)
      leave_poll_set(set, {events, static_cast<size_t>(result)});
    return result;
  }
  set_fd_info(set, FdInfo{.index = 1, .kind = Kind::poll_set});
  check_poll_set(set);
  const int result = call();
  if (fd_info(set).kind == Kind::poll_set) set_fd_info(set, FdInfo{.kind = Kind::poll_set});
  return result;
}

}  // namespace

KUME_HOOK(int, poll, pollfd* watched, nfds_t count, int timeout) {
  return polling({watched, count}, timeout, nullptr, [&] { return NEXT(poll)(watched, count, timeout); });
}

KUME_HOOK(int, ppoll, pollfd* watched, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return polling({watched, count}, timeout, mask, [&] { return NEXT(ppoll)(watched, count, timeout, mask); });
}

KUME_HOOK(int, __poll_chk, pollfd* watched, nfds_t count, int timeout, size_t room) {
  if (room / sizeof *watched < count) std::abort();
  return hook_poll(watched, count, timeout);
}

KUME_HOOK(int, __ppoll_chk, pollfd* watched, nfds_t count, const timespec* timeout, const sigset_t* mask,
          size_t room) {
  if (room / sizeof *watched < count) std::abort();
  return hook_ppoll(watched, count, timeout, mask);
}

KUME_HOOK(int, select, int count, fd_set* readable, fd_set* writable, fd_set* failed, timeval* timeout) {
  before_select(count, readable);
  if (may_reserve()) {
    const timespec limit =
        timeout != nullptr ? timespec{timeout->tv_sec, timeout->tv_usec * 1000} : timespec{};
    Deadline deadline(timeout != nullptr ? &limit : nullptr);
    if (const auto result = reserving_select(count, readable, writable, failed, deadline, nullptr)) {
      if (const timespec* left = deadline.left(); left != nullptr && timeout != nullptr)
        *timeout = {left->tv_sec, left->tv_nsec / 1000};
      return *result;
    }
  }
  return NEXT(select)(count, readable, writable, failed, timeout);
}

KUME_HOOK(int, pselect, int count, fd_set* readable, fd_set* writable, fd_set* failed,
          const timespec* timeout, const sigset_t* mask) {
  before_select(count, readable);
  if (may_reserve()) {
    Deadline deadline(timeout);
    if (const auto result = reserving_select(count, readable, writable, failed, deadline, mask))
      return *result;
  }
  return NEXT(pselect)(count, readable, writable, failed, timeout, mask);
}

KUME_HOOK(int, epoll_ctl, int set, int operation, int fd, epoll_event* event) {
  epoll_event inclusive;
  if (const FdInfo info = fd_info(fd);
      info.kind == Kind::listener && view_of(info).bundled() && event != nullptr) {
    inclusive = {event->events & ~EPOLLEXCLUSIVE, event->data};  // the kernel refuses that flag for a bundle
    event = &inclusive;
  }
  const int result = NEXT(epoll_ctl)(set, operation, fd, event);
  if (result == 0 && fd_info(fd).kind == Kind::listener) {
    note_membership(set, fd, operation != EPOLL_CTL_DEL ? event : nullptr);
    note_registration(set, fd, operation != EPOLL_CTL_DEL ? event : nullptr);
  }
  if (result < 0 || operation == EPOLL_CTL_DEL || offers().empty()) return result;
  note_poll_set(set);
  if (fd_info(fd).kind == Kind::listener && (event->events & EPOLLIN) != 0 && note_polled(fd)) {
    expecting_wait = true;
    if (fd_info(set).index != 0) announce_waiting();
  }
  return result;
}

KUME_HOOK(int, epoll_wait, int set, epoll_event* events, int count, int timeout) {
  return waiting_on(set, events, count, timeout, nullptr,
                    [&] { return NEXT(epoll_wait)(set, events, count, timeout); });
}

KUME_HOOK(int, epoll_pwait, int set, epoll_event* events, int count, int timeout, const sigset_t* mask) {
  return waiting_on(set, events, count, timeout, mask,
                    [&] { return NEXT(epoll_pwait)(set, events, count, timeout, mask); });
}

KUME_HOOK(int, epoll_pwait2, int set, epoll_event* events, int count, const timespec* timeout,
          const sigset_t* mask) {
  const auto call = NEXT_AS(decltype(&hook_epoll_pwait2), epoll_pwait2);
  if (call == nullptr) return fail(ENOSYS);
  return waiting_on(set, events, count, timeout, mask,
                    [&] { return call(set, events, count, timeout, mask); });
}

}  // namespace kume::preload
