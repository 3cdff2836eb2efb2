#include "preload/listeners.h"

#include <algorithm>
#include <utility>

#include "preload/balance.h"
#include "preload/connections.h"
#include "preload/gate.h"
#include "preload/knock.h"
#include "preload/lender.h"
#include "preload/next.h"
#include "preload/poll_sets.h"

namespace kume::preload {
namespace {

constexpr int kGuises = static_cast<int>(Guise::count);

// Raw storage: a View's default values would move the table from untouched zero pages into the file.
alignas(View) char view_storage[kMaxOffers * kGuises][sizeof(View)];
std::atomic_flag swapping;

int open_stand_in(const View& view) {
  constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
  if (!may_accept_unseen() || view.shut || ledger.load()->retired == 0)
    return socket(view.address.storage.ss_family, SOCK_DGRAM | kFlags, 0);
  // An `accept` that the library does not see must find a listener, or it would fail for good.
  const int fd = socket(AF_UNIX, SOCK_STREAM | kFlags, 0);
  const sockaddr nameless{AF_UNIX};
  NEXT(bind)(fd, &nameless, sizeof nameless.sa_family);
  NEXT(listen)(fd, 0);
  return fd;
}

}  // namespace

int KeptDescriptor::take() {
  const uint32_t expected = std::exchange(inode, 0);
  return expected != 0 && file_inode(fd) == expected ? fd : -1;
}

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
    // Another thread may be replacing it at this moment, or have just done so.
    if (inode == mark.inode || swapping.test() || inode == mark_of(fd).inode) return &view_of(mark);
    if (marks_are_ours()) set_mark(fd, {});
  }
  const uint32_t inode = socket_inode(fd);
  const auto shared = std::ranges::find(offers(), inode, &Offer::inode);
  const auto stand_in = std::ranges::find(private_offers(), inode, &Offer::inode);
  const bool gated = stand_in != private_offers().end();
  if (inode == 0 || (shared == offers().end() && !gated)) return nullptr;
  const uint32_t offer = gated ? stand_in - private_offers().begin() : shared - offers().begin();
  // A private listener is IPv4, and the program will go on expecting that.
  View& view = mark_listener(fd, offer, gated && stand_in->port != 0 ? Guise::ipv4 : Guise::actual);
  if (view.address.size == 0) {
    view.address.size = sizeof view.address.storage;
    NEXT(getsockname)(fd, view.address.get(), &view.address.size);
    hide_private_address(view.address);
  }
  if (gated) {  // a gated process has passed it on
    Mark marked = mark_of(fd);
    marked.gated = 1;
    set_mark(fd, marked);
    if (view.gate.exchange(Gate::closed) != Gate::closed) ++gated_views;
  }
  return &view;
}

View* known_listener(int fd) { return mark_of(fd).kind == Kind::listener ? identify_listener(fd) : nullptr; }

SwapLock::SwapLock() : held_(!swapping.test_and_set()) {}

SwapLock::~SwapLock() {
  if (held_) swapping.clear();
}

void swap_listener(const View& view, int replacement, Role role) {
  // The program may poll one descriptor and accept on a copy.
  for_each_marked(Kind::listener, [&](int fd) {
    Mark mark = mark_of(fd);
    if (mark.parked || &view_of(mark) != &view || file_inode(fd) != mark.inode) return;
    Endpoint replaced;
    NEXT(getsockname)(fd, replaced.get(), &replaced.size);
    search_poll_sets(fd);
    replace_socket(fd, replacement);
    mark.inode = file_inode(fd);
    mark.gated = role == Role::gated;
    mark.parked = role == Role::parked;
    set_mark(fd, mark);
    // The kernel may have woken this process alone, for a connection that it will not accept.
    if (role != Role::serving && trigger_of(fd) == Trigger::exclusive) knock(replaced);
  });
}

void knock(Endpoint listener) {
  static std::atomic<uint32_t> count;
  const int family = listener.storage.ss_family;
  const int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return;
  Endpoint source;
  source.size = knock_source(family, getpid(), ++count, source.storage);
  if (source.size > 0) NEXT(bind)(fd, source.get(), source.size);
  if (NEXT(connect)(fd, listener.get(), listener.size) < 0 && errno == EINPROGRESS) {
    pollfd wait{fd, POLLOUT, 0};
    NEXT(poll)(&wait, 1, 10);
  }
  NEXT(close)(fd);
}

void park_listener(int fd) {
  if (mark_of(fd).parked) return;
  const SwapLock lock;
  if (!lock) return;
  const KeepErrno keep;
  View& view = view_of(mark_of(fd));
  const int stand_in = open_stand_in(view);
  if (stand_in < 0) return;
  swap_listener(view, stand_in, Role::parked);
  NEXT(close)(stand_in);
  leave_gate(view, Gate::open);
  set_taking_turns(false);
}

void note_listener_closed(Mark mark) {
  bool open = false;
  for_each_marked(Kind::listener, [&](int fd) { open = open || &view_of(mark_of(fd)) == &view_of(mark); });
  const KeepErrno keep;
  View& view = view_of(mark);
  if (open) return;
  leave_gate(view, Gate::undecided);
  // If it bound the address and no other process can have the socket, alone it would now find the address
  // free.
  if (view.served != 0 && view.forks_at_bind == fork_count() && !view.passed_on &&
      !view.serves_both_families && !mark.parked)
    ledger.load()->unbound |= view.served;
}

void forget_waits() {
  if (!holds_lent_socket) return;
  for_each_marked(Kind::listener, [](int fd) {
    View& view = view_of(mark_of(fd));
    if (view.polled.exchange(false)) waits_forgotten = true;
    view.accepts = false;
    view.told_of_admission = false;
  });
}

void announce_waiting() {
  if (expecting_wait) expecting_wait = false;
  Ledger* shared = attach(Patience::lasting);
  if (shared == nullptr || (shared->waiting != 0 && shared->gated == 0)) return;
  for_each_marked(Kind::listener, [](int fd) {
    View& view = view_of(mark_of(fd));
    if (!view.polled) return;
    note_bound(OfferSet{1} << mark_of(fd).index);
    close_gate(fd, view);
  });
  if (shared->gated == 0) set_taking_turns(true);
  if (shared->waiting.exchange(1) == 0) tell(verb::kWaiting);
}

}  // namespace kume::preload
