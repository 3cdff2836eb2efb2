#include "preload/poll_sets.h"

#include <dirent.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "preload/listeners.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

// Reads the number after `label`, and drops the line up to its end.
template <class Number>
bool read_labelled(std::string_view& line, std::string_view label, Number& number, int base) {
  const size_t at = line.find(label);
  if (at == std::string_view::npos) return false;
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', at + label.size())));
  return std::from_chars(line.begin(), line.end(), number, base).ec == std::errc{};
}

// Calls visit(fd, event) for each member of the set. False if they can't be listed.
template <class Visit>
bool for_each_member(int set, Visit visit) {
  char text[2048];
  std::snprintf(text, sizeof text, "/proc/thread-self/fdinfo/%d", set);
  const int file = open(text, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  size_t held = 0;
  for (ssize_t got; (got = NEXT(read)(file, text + held, sizeof text - held)) > 0;) {
    std::string_view rest(text, held + got);
    for (size_t end; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
      std::string_view line(rest.begin(), rest.begin() + end);
      int fd = -1;
      uint32_t events = 0;
      uint64_t data = 0;
      if (read_labelled(line, "tfd:", fd, 10) && read_labelled(line, "events:", events, 16) &&
          read_labelled(line, "data:", data, 16)) {
        visit(fd, epoll_event{events, {.u64 = data}});
      }
    }
    held = rest.size();
    std::memmove(text, rest.data(), held);
  }
  NEXT(close)(file);
  return true;
}

struct Membership {
  std::atomic<int> taken;  // one more than the listener's descriptor, or 0
  int set;
  epoll_event event;
};
Membership memberships[256];

template <class Visit>
void for_each_membership(int fd, Visit visit) {
  for (Membership& each : memberships) {
    if (each.taken == fd + 1) visit(each);
  }
}

template <class Visit>
void for_each_open_descriptor(Visit visit) {
  const int directory = open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  alignas(dirent64) char entries[2048];
  for (long size; (size = NEXT(syscall)(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<dirent64*>(entries + at)->d_reclen) {
      const std::string_view name = entries + at + offsetof(dirent64, d_name);
      if (int fd; std::from_chars(name.begin(), name.end(), fd).ec == std::errc{}) visit(fd);
    }
  }
  NEXT(close)(directory);
}

}  // namespace

void note_poll_set(int fd) {
  if (fd_info(fd).kind != Kind::poll_set) set_fd_info(fd, FdInfo{.kind = Kind::poll_set});
}

void note_membership(int set, int fd, const epoll_event* event) {
  bool known = false;
  for_each_membership(fd, [&](Membership& each) {
    if (each.set != set) return;
    known = true;
    if (event != nullptr) {
      each.event = *event;
    } else {
      each.taken = 0;
    }
  });
  for (Membership& each : memberships) {
    if (known || event == nullptr) return;
    int vacant = 0;
    if (!each.taken.compare_exchange_strong(vacant, -1)) continue;
    each.set = set;
    each.event = *event;
    each.taken = fd + 1;
    known = true;
  }
}

void read_membership(int set, int fd) {
  epoll_event event;
  bool found = false;
  const bool listed = for_each_member(set, [&](int member, epoll_event its) {
    if (member == fd) event = its;
    found = found || member == fd;
  });
  if (listed) note_membership(set, fd, found ? &event : nullptr);
  if (found) note_poll_set(set);
}

void search_poll_sets(int fd) {
  for_each_tracked(Kind::poll_set, [&](int set) { read_membership(set, fd); });
  if (trigger_of(fd) != Trigger::none) return;
  for_each_open_descriptor([&](int other) {
    if (fd_info(other).kind == Kind::none) read_membership(other, fd);
  });
}

bool watches_a_listener(int set) {
  bool found = false;
  const bool listed = for_each_member(set, [&](int fd, epoll_event event) {
    const FdInfo info = fd_info(fd);
    if (info.kind != Kind::listener || (event.events & EPOLLIN) == 0) return;
    found = true;
    view_of(info).polled = true;
    note_membership(set, fd, &event);
  });
  return found || !listed;
}

void for_each_listener_in(int set, void (*visit)(int fd)) {
  for (const Membership& each : memberships) {
    const int fd = each.taken - 1;
    if (fd >= 0 && each.set == set && (each.event.events & EPOLLIN) != 0) visit(fd);
  }
}

Trigger trigger_of(int fd) {
  Trigger trigger = Trigger::none;
  for_each_membership(fd, [&](const Membership& each) {
    const uint32_t flags = each.event.events;
    const bool edge = (flags & (EPOLLET | EPOLLONESHOT)) == EPOLLET;  // the program re-arms a one-shot itself
    trigger = std::max(trigger, (flags & EPOLLEXCLUSIVE) != 0 ? Trigger::exclusive
                                : edge                        ? Trigger::edge
                                                              : Trigger::level);
  });
  return trigger;
}

bool trigger_again(int fd) {
  bool triggered = false;
  for_each_membership(fd, [&](Membership& each) {
    if ((each.event.events & (EPOLLET | EPOLLONESHOT)) == EPOLLET)
      triggered = NEXT(epoll_ctl)(each.set, EPOLL_CTL_MOD, fd, &each.event) == 0 || triggered;
  });
  return triggered;
}

void hide_hang_ups(int set, std::span<epoll_event> events) {
  for_each_member(set, [&](int fd, epoll_event member) {
    const FdInfo info = fd_info(fd);
    for (epoll_event& event : info.kind == Kind::listener ? events : events.first(0)) {
      if (event.data.u64 == member.data.u64) event.events = EPOLLIN;
    }
  });
}

void replace_socket(int fd, int replacement) {
  // A set names a socket by its descriptor, so the old one can leave only before the swap, and the new one
  // join only after it. A set that is shared with another process may have been changed by that one already.
  bool left[std::size(memberships)]{};
  for_each_membership(fd, [&](const Membership& each) {
    left[&each - memberships] = NEXT(epoll_ctl)(each.set, EPOLL_CTL_DEL, fd, nullptr) == 0;
  });
  NEXT(dup3)(replacement, fd, (NEXT(fcntl)(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  for_each_membership(fd, [&](Membership& each) {
    if (!left[&each - memberships] || NEXT(epoll_ctl)(each.set, EPOLL_CTL_ADD, fd, &each.event) == 0) return;
    each.event.events &= ~EPOLLEXCLUSIVE;  // the kernel refuses that flag for a bundle
    NEXT(epoll_ctl)(each.set, EPOLL_CTL_ADD, fd, &each.event);
  });
}

}  // namespace kume::preload
