// libc's `syscall`, through which some programs make the calls that the other hooks replace.

#include <cstdarg>

#include "preload/connections.h"
#include "preload/next.h"

namespace kume::preload {

KUME_HOOK(long, syscall, long number, ...) {
  long with[6];
  va_list rest;
  va_start(rest, number);
  for (long& argument : with) argument = va_arg(rest, long);
  va_end(rest);
  const auto call = [&] {
    return NEXT(syscall)(number, with[0], with[1], with[2], with[3], with[4], with[5]);
  };
  const auto fd = static_cast<int>(with[0]);
  auto* address = reinterpret_cast<sockaddr*>(with[1]);
  auto* size = reinterpret_cast<socklen_t*>(with[2]);
  switch (number) {
    case SYS_close:
      return closing(fd, call);
#ifdef SYS_accept
    case SYS_accept:
      return fd_info(fd).kind == Kind::listener ? accept(fd, address, size) : call();
#endif
    case SYS_accept4:
      return fd_info(fd).kind == Kind::listener ? accept4(fd, address, size, static_cast<int>(with[3]))
                                                : call();
#ifdef SYS_fork
    case SYS_fork:
#endif
    case SYS_clone:
    case SYS_clone3:
      note_child(Memory::unknown);
      return call();
    case SYS_seccomp:
      sandboxed = true;
      return call();
    default:
      return call();
  }
}

}  // namespace kume::preload
