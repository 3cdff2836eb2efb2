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

// Gives the reserved descriptor, or -1. After a fork, two processes hold it, and the first to accept it wins;
// the program may also have closed it. A mere look changes nothing while it is good, so that one thread's
// wait never hides it from another's accept.
int examine(Reservation& reservation, bool taking) {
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
    const Mark mark = begin_closing(fd);
    NEXT(close)(fd);
    finish_closing(mark);
  }
  reservation.state = kVacant;
  return -1;
}

// A raw call is no cancellation point, so Ledger::accepting always comes down again. From a bundle, it
// sets the mark's index to the offer that the connection came through.
int take_connection(int fd, const View& view, Mark& listener, Endpoint& peer, int flags) {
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

// The same, but only a connection that is meant for the program.
int take_client(int fd, View& view, Mark& listener, Endpoint& peer, int flags, Sharing sharing) {
  for (bool knocked = false;;) {
    listener = mark_of(fd);
    if (listener.parked) return fail(EAGAIN);
    if (!listener.gated && sharing == Sharing::fair && leaves_to_peer(fd, view)) return fail(EAGAIN);
    peer.size = sizeof peer.storage;
    const int accepted = take_connection(fd, view, listener, peer, flags);
    if (accepted < 0 && (errno != EAGAIN || !listener.gated || !open_gate(fd, view))) return -1;
    if (accepted < 0) continue;
    if (!is_knock(peer.storage, peer.size) && (!listener.gated || may_pass_gate(accepted))) return accepted;
    NEXT(close)(accepted);
    // Knocks come several at a time, and are meant for a worker that is starting. This lets it see the rest.
    constexpr timespec kMoment{0, 300'000};
    if (!std::exchange(knocked, true)) NEXT(ppoll)(nullptr, 0, &kMoment, nullptr);
  }
}

// The family in which the program is shown this client.
Guise guise_for(const Endpoint& peer, Mark listener, const View& view) {
  if (view.serves_both_families && is_ipv4(peer)) return Guise::ipv4;
  // A private listener is IPv4 whatever the family of the one that it stands for.
  return listener.gated ? guise_of(view.address.storage.ss_family) : listener.guise;
}

}  // namespace

int try_accept(int fd, View& view, sockaddr* address, socklen_t* size, int flags, Sharing sharing) {
  if (view.shut) return fail(EINVAL);
  Ledger* shared = ledger;
  const auto retired = [&] { return shared != nullptr && shared->retired != 0; };
  if (!retired() && close_gate(fd, view)) {
    Mark listener;
    Endpoint peer;
    if (shared != nullptr) ++shared->accepting;
    const int accepted = retired() ? -1 : take_client(fd, view, listener, peer, flags, sharing);
    if (accepted >= 0) listener.guise = guise_for(peer, listener, view);
    if (shared != nullptr && accepted >= 0) enter_connection(accepted, listener, peer);
    if (shared != nullptr) --shared->accepting;
    if (accepted >= 0) {
      disguise(peer, listener.guise).copy_to(address, size);
      return accepted;
    }
    if (!retired() && (errno != EINVAL || (flags & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) != 0)) return -1;
  }
  if (retired()) {
    park_listener(fd);
    if (mark_of(fd).parked) return fail(EAGAIN);
  }
  // It stays readable: it could not be replaced just now, or is shut down until the supervisor repairs it.
  NEXT(poll)(nullptr, 0, kPauseMs);
  return fail(EAGAIN);
}

void note_accepting(int fd) {
  if (View& view = view_of(mark_of(fd)); !view.accepts) view.accepts = true;
  Ledger* shared = attach(Patience::lasting);
  if (shared == nullptr) return;
  note_bound(OfferSet{1} << mark_of(fd).index);
  if (shared->untested != 0) shared->untested = 0;
  announce_waiting();
}

bool has_reserved(int fd) {
  const Mark mark = mark_of(fd);
  return mark.kind == Kind::listener && examine(view_of(mark).reservation, false) >= 0;
}

bool reserve(int fd) {
  const KeepErrno keep;
  View* view = bears_lost_races || ledger == nullptr ? nullptr : known_listener(fd);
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

int take_reserved(View& view, sockaddr* address, socklen_t* size, int flags) {
  const int fd = examine(view.reservation, true);
  if (fd < 0) return -1;
  view.reservation.peer.copy_to(address, size);
  view.reservation.state = kVacant;
  if ((flags & SOCK_CLOEXEC) == 0) NEXT(fcntl)(fd, F_SETFD, 0);
  if ((flags & SOCK_NONBLOCK) != 0) NEXT(fcntl)(fd, F_SETFL, O_NONBLOCK);
  return fd;
}

}  // namespace kume::preload
