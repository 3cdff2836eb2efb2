// accept: blocking is emulated on a listener that never blocks, and a retired worker gets no connection.

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "preload/accepting.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

constexpr int kSliceMs = 500;  // how soon a blocked accept notices a shutdown by another thread

// Treats signals as a blocking accept would: one that has a handler ends the call, unless the handler asks
// for SA_RESTART. Signals are blocked except during a sleep, or one that came between sleeps would not
// interrupt the call. poll ignores SA_RESTART, so signals with that flag are noticed through a signalfd
// instead.
class InterruptibleWait {
 public:
  explicit InterruptibleWait(bool restartable) : unexamined_(restartable) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original_);
    asleep_ = original_;
  }
  InterruptibleWait(const InterruptibleWait&) = delete;
  ~InterruptibleWait() {
    const KeepErrno keep;
    if (signals_ >= 0) NEXT(close)(signals_);
    pthread_sigmask(SIG_SETMASK, &original_, nullptr);
  }

  // False if a signal ended it.
  bool sleep(int fd, int milliseconds) {
    if (std::exchange(unexamined_, false)) watch_restarting_signals();
    pollfd watched[] = {{fd, POLLIN, 0}, {signals_, POLLIN, 0}};
    const timespec limit{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
    if (NEXT(ppoll)(watched, 2, &limit, &asleep_) < 0) return false;
    if (watched[1].revents != 0) run_restarting_handlers();
    return true;
  }

 private:
  void watch_restarting_signals() {
    sigemptyset(&restarting_);
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action;
      if (sigismember(&original_, number) == 0 && sigaction(number, nullptr, &action) == 0 &&
          (action.sa_flags & SA_RESTART) != 0 && action.sa_handler != SIG_DFL &&
          action.sa_handler != SIG_IGN) {
        sigaddset(&restarting_, number);
      }
    }
    if (sigisemptyset(&restarting_) == 0) signals_ = signalfd(-1, &restarting_, SFD_CLOEXEC);
    if (signals_ >= 0) sigorset(&asleep_, &original_, &restarting_);
  }

  void run_restarting_handlers() {
    pthread_sigmask(SIG_UNBLOCK, &restarting_, nullptr);
    pthread_sigmask(SIG_BLOCK, &restarting_, nullptr);
  }

  bool unexamined_;
  sigset_t original_;
  sigset_t asleep_;
  sigset_t restarting_;
  int signals_ = -1;
};

int accept_blocking(int fd, ListenerView& view, sockaddr* address, socklen_t* size, int flags) {
  const int64_t timeout = view.timeout.tv_sec * int64_t{1000} + (view.timeout.tv_usec + 999) / 1000;
  const uint32_t began = coarse_milliseconds();
  for (InterruptibleWait waiter(timeout == 0);;) {
    const int accepted = try_accept(fd, view, address, size, flags);
    if (accepted >= 0 || errno != EAGAIN) return accepted;
    const int64_t left = timeout > 0 ? timeout - (coarse_milliseconds() - began) : kSliceMs;
    if (left <= 0) return fail(EAGAIN);
    if (!waiter.sleep(fd, std::min<int64_t>(left, kSliceMs))) return -1;
    if (identify_listener(fd) == nullptr) return fail(EBADF);
  }
}

int accept_lent(int fd, ListenerView& view, sockaddr* address, socklen_t* size, int flags) {
  note_accepting(fd);
  const int reserved = take_reserved(view, address, size, flags);
  // The program accepts without having polled, or asks for non-blocking connections, so it must handle
  // EAGAIN.
  if (view.blocking == Blocking::no && (reserved < 0 || (flags & SOCK_NONBLOCK) != 0)) handles_eagain = true;
  if (reserved >= 0) return reserved;
  const bool unprompted =
      !view.polled || (view.blocking == Blocking::yes && view.reserving && !handles_eagain);
  if (view.blocking != Blocking::no && unprompted) return accept_blocking(fd, view, address, size, flags);
  const Sharing sharing = view.blocking == Blocking::yes ? Sharing::first_come : Sharing::fair;
  const int accepted = try_accept(fd, view, address, size, flags, sharing);
  // No connection could be reserved for the program, and to block now would stall whatever else it polls.
  return accepted < 0 && errno == EAGAIN && view.blocking == Blocking::yes ? fail(ECONNABORTED) : accepted;
}

// The view of `fd`, or null if it is not one of our listeners. The FdInfo needs no check here: any other
// listener with this number would have gone through the `listen` hook, which clears it.
ListenerView* accepting_on(int fd) {
  const FdInfo info = fd_info(fd);
  if (info.kind == Kind::listener) return &view_of(info);
  // The program has not made this listener itself, so it was inherited or received.
  if (offers().empty() || foreign_listeners.has(fd) || (sandboxed && !holds_lent_socket)) return nullptr;
  ListenerView* view = identify_listener(fd);
  if (view == nullptr) foreign_listeners.set(fd);
  return view;
}

}  // namespace

KUME_HOOK(int, accept, int fd, sockaddr* address, socklen_t* size) {
  ListenerView* view = accepting_on(fd);
  return view != nullptr ? accept_lent(fd, *view, address, size, 0) : NEXT(accept)(fd, address, size);
}

KUME_HOOK(int, accept4, int fd, sockaddr* address, socklen_t* size, int flags) {
  ListenerView* view = accepting_on(fd);
  return view != nullptr ? accept_lent(fd, *view, address, size, flags)
                         : NEXT(accept4)(fd, address, size, flags);
}

}  // namespace kume::preload
