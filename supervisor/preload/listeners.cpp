#include "preload/listeners.h"

#include <algorithm>

#include "preload/lender.h"
#include "preload/next.h"
#include "preload/poll_sets.h"

namespace kume::preload {
namespace {

constexpr int kGuises = static_cast<int>(Guise::count);

// Raw storage: a View's default values would move the table from untouched zero pages into the file.
alignas(View) char view_storage[kMaxOffers * kGuises][sizeof(View)];
std::atomic_flag parking;

// With EPOLLEXCLUSIVE, the kernel woke this process alone for a connection that it will not accept. An
// empty connection wakes the next in line.
void pass_on_wake_up(Endpoint listener) {
  const int knock = socket(listener.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (knock < 0) return;
  if (connect(knock, listener.get(), listener.size) < 0 && errno == EINPROGRESS) {
    pollfd wait{knock, POLLOUT, 0};
    NEXT(poll)(&wait, 1, 10);
  }
  NEXT(close)(knock);
}

void park(int fd, Mark mark) {
  Endpoint actual;
  NEXT(getsockname)(fd, actual.get(), &actual.size);
  const int stand_in =
      socket(view_of(mark).address.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (stand_in < 0) return;
  mark.inode = socket_inode(stand_in);
  mark.parked = 1;
  const bool exclusive = replace_socket(fd, stand_in);
  set_mark(fd, mark);
  if (exclusive) pass_on_wake_up(actual);
}

}  // namespace

View& view_of(Mark mark) {
  return *reinterpret_cast<View*>(view_storage[mark.index * kGuises + static_cast<int>(mark.guise)]);
}

View& mark_listener(int fd, uint32_t offer, Guise guise) {
  const Mark mark{.inode = file_inode(fd), .index = offer, .kind = Kind::listener, .guise = guise};
  set_mark(fd, mark);
  return view_of(mark);
}

View* identify_listener(int fd) {
  const Mark mark = mark_of(fd);
  if (offers().empty() || mark.kind == Kind::connection) return nullptr;
  if (mark.kind == Kind::listener) {
    const uint32_t inode = file_inode(fd);
    // Another thread may be parking it at this moment, or have just done so.
    if (inode == mark.inode || parking.test() || inode == mark_of(fd).inode) return &view_of(mark);
    if (marks_are_ours()) set_mark(fd, {});
  }
  const uint32_t inode = socket_inode(fd);
  const auto offer = std::ranges::find(offers(), inode, &Offer::inode);
  if (inode == 0 || offer == offers().end()) return nullptr;
  View& view = mark_listener(fd, offer - offers().begin(), Guise::actual);
  if (view.address.size == 0) {
    view.address.size = sizeof view.address.storage;
    NEXT(getsockname)(fd, view.address.get(), &view.address.size);
  }
  return &view;
}

void park_listener(int fd) {
  if (mark_of(fd).parked || parking.test_and_set()) return;
  const KeepErrno keep;
  // The program may poll one descriptor and accept on a copy.
  const View* view = &view_of(mark_of(fd));
  for_each_marked(Kind::listener, [&](int copy) {
    const Mark mark = mark_of(copy);
    if (!mark.parked && &view_of(mark) == view && file_inode(copy) == mark.inode) park(copy, mark);
  });
  parking.clear();
}

void announce_waiting() {
  if (expecting_wait) expecting_wait = false;
  Ledger* shared = attach(Patience::lasting);
  if (shared != nullptr && shared->waiting == 0 && shared->waiting.exchange(1) == 0) tell(verb::kWaiting);
}

}  // namespace kume::preload
