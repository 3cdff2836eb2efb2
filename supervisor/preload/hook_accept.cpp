// accept: blocking is emulated on a listener that never blocks, and a retired worker gets no connection.

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "preload/borrowing.h"
#include "preload/connections.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

constexpr int kSliceMs = 500;  // how soon a sleeper notices another thread's shutdown of the listener
constexpr int kPauseMs = 10;

// Sleeps as a blocking accept would: a signal ends the sleep, unless its handler asks for SA_RESTART.
// poll ignores that flag, so such signals are blocked meanwhile, and noticed through a signalfd.
class Sleeper {
 public:
  explicit Sleeper(bool restartable) {
    pthread_sigmask(SIG_BLOCK, nullptr, &mask_);
    if (!restartable) return;
    sigset_t restarting;
    sigemptyset(&restarting);
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action;
      if (sigismember(&mask_, number) == 0 && sigaction(number, nullptr, &action) == 0 &&
          (action.sa_flags & SA_RESTART) != 0 && action.sa_handler != SIG_DFL &&
          action.sa_handler != SIG_IGN) {
        sigaddset(&restarting, number);
      }
    }
    if (sigisemptyset(&restarting) == 0) signals_ = signalfd(-1, &restarting, SFD_CLOEXEC);
    if (signals_ >= 0) sigorset(&mask_, &mask_, &restarting);
  }
  Sleeper(const Sleeper&) = delete;
  ~Sleeper() {
    const KeepErrno keep;
    if (signals_ >= 0) NEXT(close)(signals_);
  }

  // False if a signal ended it.
  bool sleep(int fd, int milliseconds) {
    pollfd watched[] = {{fd, POLLIN, 0}, {signals_, POLLIN, 0}};
    const timespec limit{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
    return NEXT(ppoll)(watched, 2, &limit, &mask_) >= 0;
  }

 private:
  sigset_t mask_;
  int signals_ = -1;
};

// A raw call is no cancellation point, so Ledger::accepting always comes down again. From a bundle, it
// sets the mark's index to the offer that the connection came through.
int take_connection(int fd, const View& view, Mark& listener, Endpoint& peer, int flags) {
  const auto take = [&](int from) { return NEXT(syscall)(SYS_accept4, from, peer.get(), &peer.size, flags); };
  if (!view.bundled() || listener.parked) return take(fd);
  static std::atomic<uint32_t> turn;
  const uint32_t first = turn++ % offers().size();
  for (uint32_t step = 0; step < offers().size(); ++step) {
    listener.index = (first + step) % offers().size();
    if (!has_offer(view.served, listener.index)) continue;
    if (const int accepted = take(bundle_member(listener.index)); accepted >= 0 || errno != EAGAIN)
      return accepted;
  }
  return fail(EAGAIN);
}

// Never blocks for long. EAGAIN stands for every reason why this worker has nothing to accept.
int try_accept(int fd, const View& view, sockaddr* address, socklen_t* size, int flags) {
  if (view.shut) return fail(EINVAL);
  Ledger* shared = ledger;
  Mark listener = mark_of(fd);
  const auto retired = [&] { return shared != nullptr && shared->retired != 0; };
  Endpoint peer;
  int accepted = -1;
  if (!retired()) {
    if (shared != nullptr) ++shared->accepting;
    if (!retired()) accepted = take_connection(fd, view, listener, peer, flags);
    if (shared != nullptr && accepted >= 0) enter_connection(accepted, listener);
    if (shared != nullptr) --shared->accepting;
  }
  if (accepted >= 0) {
    disguise(peer, listener.guise).copy_to(address, size);
    return accepted;
  }
  if (retired()) {
    park_listener(fd);
    if (mark_of(fd).parked) return fail(EAGAIN);
  } else if (errno != EINVAL || (flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) != 0) {
    return -1;
  }
  // It stays ready, being short of descriptors to park it or shut down until the supervisor repairs it.
  NEXT(poll)(nullptr, 0, kPauseMs);
  return fail(EAGAIN);
}

int accept_lent(int fd, const View& view, sockaddr* address, socklen_t* size, int flags) {
  announce_waiting();
  int accepted = try_accept(fd, view, address, size, flags);
  if (accepted >= 0 || errno != EAGAIN || view.blocking == Blocking::no) return accepted;
  // The program was told of a connection that another worker then took. To block now would stall whatever
  // else it polls.
  if (view.polled) return fail(view.blocking == Blocking::yes ? ECONNABORTED : EAGAIN);

  const int64_t timeout = view.timeout.tv_sec * int64_t{1000} + (view.timeout.tv_usec + 999) / 1000;
  const uint32_t began = coarse_milliseconds();
  Sleeper sleeper(timeout == 0);
  do {
    const int64_t left = timeout > 0 ? timeout - (coarse_milliseconds() - began) : kSliceMs;
    if (left <= 0) return fail(EAGAIN);
    if (!sleeper.sleep(fd, std::min<int64_t>(left, kSliceMs))) return -1;
    if (identify_listener(fd) == nullptr) return fail(EBADF);
    accepted = try_accept(fd, view, address, size, flags);
  } while (accepted < 0 && errno == EAGAIN);
  return accepted;
}

// The mark can be trusted here: any other socket with this number has been through `listen` since.
const View* accepting_on(int fd) {
  const Mark mark = mark_of(fd);
  return mark.kind == Kind::listener ? &view_of(mark) : identify_listener(fd);
}

}  // namespace

KUME_HOOK(int, accept, int fd, sockaddr* address, socklen_t* size) {
  const View* view = accepting_on(fd);
  return view != nullptr ? accept_lent(fd, *view, address, size, 0) : NEXT(accept)(fd, address, size);
}

KUME_HOOK(int, accept4, int fd, sockaddr* address, socklen_t* size, int flags) {
  const View* view = accepting_on(fd);
  return view != nullptr ? accept_lent(fd, *view, address, size, flags)
                         : NEXT(accept4)(fd, address, size, flags);
}

}  // namespace kume::preload
