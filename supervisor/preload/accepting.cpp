#include "preload/accepting.h"

#include <utility>

#include "preload/balance.h"
#include "preload/borrowing.h"
#include "preload/connections.h"
#include "preload/gate.h"
#include "preload/knock.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

constexpr int kPauseMs = 10;

// Values of Reservation::state that are no socket's inode.
constexpr uint32_t kVacant = 0;
constexpr uint32_t kChanging = ~0U;

// Returns the reserved descriptor, or -1. After a fork two processes hold it, and the first to accept it
// wins; the program may also have closed it. Unless `taking`, a valid reservation is left untouched, so that
// one thread's poll never hides it from another thread's accept.
int check_reservation(Reservation& reservation, bool taking) {
  uint32_t inode = reservation.state;
  if (inode == kVacant || inode == kChanging) return -1;
  const int fd = reservation.fd;
  const bool open = socket_inode(fd) == inode;
  Connection* connection = open ? connection_at(fd) : nullptr;
  if (!taking && open && (connection == nullptr || connection->reserved != 0)) return fd;
  if (!reservation.state.compare_exchange_strong(inode, kChanging)) return -1;
  --reservations;
  if (taking && open && (connection == nullptr || connection->reserved.exchange(0) != 0)) return fd;
  if (open) {
    const FdInfo info = begin_closing(fd);
    NEXT(close)(fd);
    finish_closing(info);
  }
  reservation.state = kVacant;
  return -1;
}

// Uses the raw system call, which is no cancellation point, so ConnectionTable::accepting is always lowered
// again. For a bundle, it sets `listener.index` to the offer that the connection came through.
int take_connection(int fd, const ListenerView& view, FdInfo& listener, Endpoint& peer, int flags) {
  const auto take = [&](int from) { return NEXT(syscall)(SYS_accept4, from, peer.get(), &peer.size, flags); };
  if (!view.bundled() || listener.gated) return take(fd);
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

// Like `take_connection`, but closes and skips knocks, and connections that the gate refuses.
int take_client(int fd, ListenerView& view, FdInfo& listener, Endpoint& peer, int flags, Sharing sharing) {
  for (bool knocked = false;;) {
    listener = fd_info(fd);
    if (listener.parked) return fail(EAGAIN);
    if (!listener.gated && sharing == Sharing::fair && yields_to_peer(fd, view)) return fail(EAGAIN);
    peer.size = sizeof peer.storage;
    const int accepted = take_connection(fd, view, listener, peer, flags);
    if (accepted < 0 && (errno != EAGAIN || !listener.gated || !open_gate(fd, view))) return -1;
    if (accepted < 0) continue;
    if (!is_knock(peer.storage, peer.size) && (!listener.gated || may_pass_gate(accepted))) return accepted;
    NEXT(close)(accepted);
    // The supervisor knocks several times to reach a worker that is starting. Pause, so that this worker does
    // not take them all.
    constexpr timespec kShortPause{0, 300'000};
    if (!std::exchange(knocked, true)) NEXT(ppoll)(nullptr, 0, &kShortPause, nullptr);
  }
}

// The family in which the program is shown this client.
ApparentFamily apparent_family_for(const Endpoint& peer, FdInfo listener, const ListenerView& view) {
  if (view.serves_both_families && is_ipv4(peer)) return ApparentFamily::ipv4;
  // A private listener is IPv4 whatever the family of the one that it stands for.
  return listener.gated ? apparent_family_of(view.address.storage.ss_family) : listener.apparent_family;
}

}  // namespace

int try_accept(int fd, ListenerView& view, sockaddr* address, socklen_t* size, int flags, Sharing sharing) {
  if (view.shut) return fail(EINVAL);
  ConnectionTable* shared = connection_table;
  const auto retired = [&] { return shared != nullptr && shared->retired != 0; };
  if (!retired() && close_gate(fd, view)) {
    FdInfo listener;
    Endpoint peer;
    if (shared != nullptr) ++shared->accepting;
    const int accepted = retired() ? -1 : take_client(fd, view, listener, peer, flags, sharing);
    if (accepted >= 0) listener.apparent_family = apparent_family_for(peer, listener, view);
    if (shared != nullptr && accepted >= 0) add_connection(accepted, listener, peer);
    if (shared != nullptr) --shared->accepting;
    if (accepted >= 0) {
      to_family(peer, listener.apparent_family).copy_to(address, size);
      return accepted;
    }
    if (!retired() && (errno != EINVAL || (flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) != 0)) return -1;
  }
  if (retired()) {
    park_listener(fd);
    if (fd_info(fd).parked) return fail(EAGAIN);
  }
  // The listener stays readable, so pause, or the program would spin. Either it could not be replaced just
  // now, or it is shut down until the supervisor repairs it.
  NEXT(poll)(nullptr, 0, kPauseMs);
  return fail(EAGAIN);
}

void note_accepting(int fd) {
  if (ListenerView& view = view_of(fd_info(fd)); !view.accepts) view.accepts = true;
  ConnectionTable* shared = attach(Retry::persistently);
  if (shared == nullptr) return;
  note_bound(OfferSet{1} << fd_info(fd).index);
  if (shared->never_accepted != 0) shared->never_accepted = 0;
  announce_waiting();
}

bool has_reserved(int fd) {
  const FdInfo info = fd_info(fd);
  return info.kind == Kind::listener && check_reservation(view_of(info).reservation, false) >= 0;
}

bool reserve(int fd) {
  const KeepErrno keep;
  ListenerView* view = handles_eagain || connection_table == nullptr ? nullptr : known_listener(fd);
  uint32_t vacant = kVacant;
  if (view == nullptr || !view->reservation.state.compare_exchange_strong(vacant, kChanging)) return true;
  Reservation& reservation = view->reservation;
  reservation.peer = {};
  note_accepting(fd);
  const int accepted = try_accept(fd, *view, reservation.peer.get(), &reservation.peer.size, SOCK_CLOEXEC);
  if (accepted < 0) {
    reservation.state = kVacant;
    return errno != EAGAIN;  // any other error is the program's to see
  }
  if (Connection* connection = connection_at(accepted)) connection->reserved = 1;
  ++reservations;
  reservation.fd = accepted;
  reservation.state = socket_inode(accepted);
  return true;
}

int take_reserved(ListenerView& view, sockaddr* address, socklen_t* size, int flags) {
  const int fd = check_reservation(view.reservation, true);
  if (fd < 0) return -1;
  view.reservation.peer.copy_to(address, size);
  view.reservation.state = kVacant;
  if ((flags & SOCK_CLOEXEC) == 0) NEXT(fcntl)(fd, F_SETFD, 0);
  if ((flags & SOCK_NONBLOCK) != 0) NEXT(fcntl)(fd, F_SETFL, O_NONBLOCK);
  return fd;
}

}  // namespace kume::preload
