#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

// The libc functions that this library replaces. NEXT(name) is the original, found with RTLD_NEXT. The
// library's own calls go through it, so that they never re-enter a hook.
// clang-format off
#define KUME_REPLACED(X) \
  X(accept) X(accept4) X(bind) X(listen) X(shutdown) X(getsockname) X(getpeername) X(getsockopt) \
  X(setsockopt) X(unlink) X(unlinkat) X(close) X(closefrom) X(fclose) X(dup) X(dup2) X(dup3) X(fcntl) \
  X(fcntl64) X(ioctl) X(syscall) X(poll) X(ppoll) X(select) X(pselect) X(epoll_ctl) X(epoll_wait) \
  X(epoll_pwait) X(epoll_pwait2) X(read) X(readv) X(recv) X(recvfrom) X(recvmsg) X(write) X(writev) \
  X(send) X(sendto) X(sendmsg) X(sendfile) X(sendfile64) X(splice) X(connect) X(remove) \
  X(posix_spawn) X(posix_spawnp) X(system) X(popen) X(clone) X(vfork) X(prctl) X(unsetenv)
// clang-format on

#define NEXT_AS(type, name) reinterpret_cast<type>(::kume::preload::next(::kume::preload::Symbol::name))
#define NEXT(name) NEXT_AS(decltype(&::name), name)

// Defines `hook_NAME`, exported as NAME, whatever attributes libc's headers give that function.
#define KUME_HOOK(type, name, ...)                                         \
  [[gnu::visibility("default")]] type hook_##name(__VA_ARGS__) asm(#name); \
  type hook_##name(__VA_ARGS__)

namespace kume::preload {

#define KUME_ENUMERATOR(name) name,
enum class Symbol { KUME_REPLACED(KUME_ENUMERATOR) count };
#undef KUME_ENUMERATOR

inline std::atomic<void*> next_functions[static_cast<int>(Symbol::count)];

void* find_next(Symbol symbol);
// Call this at load time, since dlsym is unfit for signal handlers and resets dlerror.
void find_all_next();

inline void* next(Symbol symbol) {
  void* function = next_functions[static_cast<int>(symbol)].load(std::memory_order_relaxed);
  return function != nullptr ? function : find_next(symbol);
}

// The program sees the errno of its own call, never of our bookkeeping.
class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

inline int fail(int code) {
  errno = code;
  return -1;
}

}  // namespace kume::preload
