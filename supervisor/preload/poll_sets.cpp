#include "preload/poll_sets.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "preload/marks.h"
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

}  // namespace

void note_poll_set(int fd) {
  if (mark_of(fd).kind != Kind::poll_set) set_mark(fd, Mark{.kind = Kind::poll_set});
}

bool watches_a_listener(int set) {
  bool found = false;
  const bool listed = for_each_member(set, [&](int fd, epoll_event event) {
    found = found || (mark_of(fd).kind == Kind::listener && (event.events & EPOLLIN) != 0);
  });
  return found || !listed;
}

void hide_hang_ups(int set, std::span<epoll_event> events) {
  for_each_member(set, [&](int fd, epoll_event member) {
    const Mark mark = mark_of(fd);
    for (epoll_event& event : mark.kind == Kind::listener ? events : events.first(0)) {
      if (event.data.u64 == member.data.u64) event.events = EPOLLIN;
    }
  });
}

bool replace_socket(int fd, int replacement) {
  // A set names a socket by its descriptor, so the old one can leave only before the swap, and the new one
  // join only after it.
  struct Place {
    int set;
    epoll_event event;
  };
  Place places[256];
  size_t count = 0;
  for_each_marked(Kind::poll_set, [&](int set) {
    Place place{.set = -1};
    for_each_member(set, [&](int member, epoll_event event) {
      if (member == fd) place = {set, event};
    });
    const bool left = NEXT(epoll_ctl)(set, EPOLL_CTL_DEL, fd, nullptr) == 0;
    if (left && place.set >= 0 && count < std::size(places)) places[count++] = place;
  });

  NEXT(dup3)(replacement, fd, (NEXT(fcntl)(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  NEXT(close)(replacement);

  bool exclusive = false;
  for (size_t i = 0; i < count; ++i) {
    NEXT(epoll_ctl)(places[i].set, EPOLL_CTL_ADD, fd, &places[i].event);
    exclusive = exclusive || (places[i].event.events & EPOLLEXCLUSIVE) != 0;
  }
  return exclusive;
}

}  // namespace kume::preload
