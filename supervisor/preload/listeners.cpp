#include "preload/listeners.h"

#include <algorithm>
#include <utility>

#include "preload/balance.h"
#include "preload/connections.h"
#include "preload/gate.h"
#include "preload/knock.h"
#include "preload/next.h"
#include "preload/poll_sets.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

constexpr int kFamilies = static_cast<int>(ApparentFamily::count);

// Raw storage: a ListenerView's default values would move the table from untouched zero pages into the file.
alignas(ListenerView) char view_storage[kMaxOffers * kFamilies][sizeof(ListenerView)];
std::atomic_flag swapping;

int open_placeholder(const ListenerView& view) {
  constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
  if (!may_accept_unseen() || view.shut || connection_table.load()->retired == 0)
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

ListenerView& view_of(FdInfo info) {
  return *reinterpret_cast<ListenerView*>(
      view_storage[info.index * kFamilies + static_cast<int>(info.apparent_family)]);
}

ListenerView& track_listener(int fd, uint32_t offer, ApparentFamily apparent_family) {
  const FdInfo info{
      .inode = file_inode(fd), .index = offer, .kind = Kind::listener, .apparent_family = apparent_family};
  set_fd_info(fd, info);
  return view_of(info);
}

ListenerView* identify_listener(int fd) {
  const FdInfo info = fd_info(fd);
  if (offers().empty() || info.kind == Kind::connection) return nullptr;
  if (info.kind == Kind::listener) {
    const uint32_t inode = file_inode(fd);
    // Another thread may be replacing it at this moment, or have just done so.
    if (inode == info.inode || swapping.test() || inode == fd_info(fd).inode) return &view_of(info);
    if (owns_fd_table()) set_fd_info(fd, {});
  }
  const uint32_t inode = socket_inode(fd);
  const auto shared = std::ranges::find(offers(), inode, &Offer::inode);
  const auto substitute = std::ranges::find(private_offers(), inode, &Offer::inode);
  const bool gated = substitute != private_offers().end();
  if (inode == 0 || (shared == offers().end() && !gated)) return nullptr;
  const uint32_t offer = gated ? substitute - private_offers().begin() : shared - offers().begin();
  // A private listener is IPv4, and the program will go on expecting that.
  ListenerView& view = track_listener(
      fd, offer, gated && substitute->port != 0 ? ApparentFamily::ipv4 : ApparentFamily::actual);
  if (view.address.size == 0) {
    view.address.size = sizeof view.address.storage;
    NEXT(getsockname)(fd, view.address.get(), &view.address.size);
    hide_private_address(view.address);
  }
  if (gated) {  // a gated process has passed it on
    FdInfo updated = fd_info(fd);
    updated.gated = 1;
    set_fd_info(fd, updated);
    if (view.gate.exchange(Gate::closed) != Gate::closed) ++gated_views;
  }
  return &view;
}

ListenerView* known_listener(int fd) {
  return fd_info(fd).kind == Kind::listener ? identify_listener(fd) : nullptr;
}

SwapLock::SwapLock() : held_(!swapping.test_and_set()) {}

SwapLock::~SwapLock() {
  if (held_) swapping.clear();
}

void swap_listener(const ListenerView& view, int replacement, Role role) {
  // The program may poll one descriptor and accept on a copy.
  for_each_tracked(Kind::listener, [&](int fd) {
    FdInfo info = fd_info(fd);
    if (info.parked || &view_of(info) != &view || file_inode(fd) != info.inode) return;
    Endpoint replaced;
    NEXT(getsockname)(fd, replaced.get(), &replaced.size);
    search_poll_sets(fd);
    replace_socket(fd, replacement);
    info.inode = file_inode(fd);
    info.gated = role == Role::gated;
    info.parked = role == Role::parked;
    set_fd_info(fd, info);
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
  if (fd_info(fd).parked) return;
  const SwapLock lock;
  if (!lock) return;
  const KeepErrno keep;
  ListenerView& view = view_of(fd_info(fd));
  const int substitute = open_placeholder(view);
  if (substitute < 0) return;
  swap_listener(view, substitute, Role::parked);
  NEXT(close)(substitute);
  reset_gate(view, Gate::open);
  set_accepts_shared(false);
}

void note_listener_closed(FdInfo info) {
  bool open = false;
  for_each_tracked(Kind::listener, [&](int fd) { open = open || &view_of(fd_info(fd)) == &view_of(info); });
  const KeepErrno keep;
  ListenerView& view = view_of(info);
  if (open) return;
  reset_gate(view, Gate::undecided);
  // If no other process can hold the socket, the address would now be free without Kume. Record it as
  // unbound, so that the connect hook refuses it.
  if (view.served != 0 && view.forks_at_bind == fork_count() && !view.passed_on &&
      !view.serves_both_families && !info.parked)
    connection_table.load()->unbound |= view.served;
}

void forget_waits() {
  if (!holds_lent_socket) return;
  for_each_tracked(Kind::listener, [](int fd) {
    ListenerView& view = view_of(fd_info(fd));
    if (view.polled.exchange(false)) waits_forgotten = true;
    view.accepts = false;
    view.waited_since_admission = false;
  });
}

void announce_waiting() {
  if (expecting_wait) expecting_wait = false;
  ConnectionTable* shared = attach(Retry::persistently);
  if (shared == nullptr || (shared->waiting != 0 && shared->gated == 0)) return;
  for_each_tracked(Kind::listener, [](int fd) {
    ListenerView& view = view_of(fd_info(fd));
    if (!view.polled) return;
    note_bound(OfferSet{1} << fd_info(fd).index);
    close_gate(fd, view);
  });
  if (shared->gated == 0) set_accepts_shared(true);
  if (shared->waiting.exchange(1) == 0) notify_supervisor(request_name::kWaiting);
}

}  // namespace kume::preload
