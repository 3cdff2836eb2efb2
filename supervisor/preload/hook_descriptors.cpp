// The calls that copy or close descriptors, or change whether they block.

#include <algorithm>
#include <cstdarg>

#include "preload/connections.h"
#include "preload/listeners.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

// Stops tracking a range of descriptors. Their entries in the connection table are left for the supervisor to
// free.
void forget_range(unsigned first, unsigned last) {
  if (!holds_lent_socket || !owns_fd_table()) return;
  for (const Kind kind : {Kind::listener, Kind::connection}) {
    for_each_tracked(kind, [&](unsigned fd) {
      if (fd >= first && fd <= last) set_fd_info(fd, {});
    });
  }
}

int copied(int from, int to) {
  if (to >= 0) note_copy(from, to);
  return to;
}

template <class Call>
int copying_over(int from, int to, Call call) {
  const FdInfo replaced = fd_info(to);
  prepare_closing(to);
  if (call() < 0) return -1;
  if (from == to) return to;
  if (replaced.kind == Kind::connection && owns_fd_table()) finish_closing(replaced);
  return copied(from, to);
}

// O_NONBLOCK belongs to the socket, not the descriptor, so it stays set for the other workers' sake.
int control(decltype(&::fcntl) call, int fd, int command, uintptr_t argument) {
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return copied(fd, call(fd, command, argument));
  ListenerView* view = command == F_SETFL || command == F_GETFL ? known_listener(fd) : nullptr;
  if (view == nullptr) return call(fd, command, argument);
  if (command == F_SETFL) {
    view->blocking = (argument & O_NONBLOCK) != 0 ? Blocking::no : Blocking::yes;
    return call(fd, command, argument | O_NONBLOCK);
  }
  const int flags = call(fd, command, argument);
  if (view->blocking == Blocking::unstated) view->blocking = Blocking::no;
  return flags >= 0 && view->blocking == Blocking::yes ? flags & ~O_NONBLOCK : flags;
}

}  // namespace

#define KUME_ONE_ARGUMENT(last)                 \
  ({                                            \
    va_list rest;                               \
    va_start(rest, last);                       \
    const auto first = va_arg(rest, uintptr_t); \
    va_end(rest);                               \
    first;                                      \
  })

KUME_HOOK(int, close, int fd) {
  count_if_unanswered(fd);
  return closing(fd, [&] { return NEXT(close)(fd); });
}

KUME_HOOK(int, close_range, unsigned first, unsigned last, int flags) {
  const int result = NEXT(syscall)(SYS_close_range, first, last, flags);
  if (result == 0 && flags == 0) forget_range(first, last);
  return result;
}

KUME_HOOK(void, closefrom, int first) {
  forget_range(std::max(first, 0), ~0U);
  if (const auto call = NEXT(closefrom)) return call(first);
  hook_close_range(std::max(first, 0), ~0U, 0);
}

KUME_HOOK(int, fclose, FILE* stream) {
  int fd = -1;
  if (connection_table != nullptr && stream != nullptr) {
    const KeepErrno keep;
    fd = fileno(stream);
  }
  return closing(fd, [&] { return NEXT_AS(int (*)(FILE*), fclose)(stream); });
}

KUME_HOOK(int, dup, int fd) { return copied(fd, NEXT(dup)(fd)); }

KUME_HOOK(int, dup2, int from, int to) {
  return copying_over(from, to, [&] { return NEXT(dup2)(from, to); });
}

KUME_HOOK(int, dup3, int from, int to, int flags) {
  return copying_over(from, to, [&] { return NEXT(dup3)(from, to, flags); });
}

KUME_HOOK(int, fcntl, int fd, int command, ...) {
  return control(NEXT(fcntl), fd, command, KUME_ONE_ARGUMENT(command));
}

KUME_HOOK(int, fcntl64, int fd, int command, ...) {
  return control(NEXT(fcntl64), fd, command, KUME_ONE_ARGUMENT(command));
}

KUME_HOOK(int, ioctl, int fd, unsigned long request, ...) {
  const uintptr_t argument = KUME_ONE_ARGUMENT(request);
  ListenerView* view =
      static_cast<unsigned>(request) == FIONBIO && argument != 0 ? known_listener(fd) : nullptr;
  if (view == nullptr) return NEXT(ioctl)(fd, request, argument);
  view->blocking = *reinterpret_cast<const int*>(argument) != 0 ? Blocking::no : Blocking::yes;
  return 0;
}

}  // namespace kume::preload
