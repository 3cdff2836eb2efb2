#include "preload/gate.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "preload/borrowing.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {

bool close_gate(int fd, ListenerView& view) {
  ConnectionTable* shared = connection_table;
  if (view.gate != Gate::undecided || shared == nullptr) return true;
  const KeepErrno keep;
  const FdInfo info = fd_info(fd);
  const OfferSet served = view.served | OfferSet{1} << info.index;
  // A connection that the worker made to itself waits at the private listener, even after admission.
  const bool awaited = (shared->redirected & ~shared->switched_to_private & served) != 0;
  if (info.parked || (shared->gated == 0 && !awaited)) {
    view.gate = Gate::open;
    return true;
  }
  const int substitute = borrow_private(info.index);
  if (substitute < 0) return false;
  const SwapLock lock;
  const int kept = lock && view.gate == Gate::undecided ? NEXT(fcntl)(fd, F_DUPFD_CLOEXEC, 3) : -1;
  if (kept >= 0) {
    view.kept = {kept, info.inode};
    swap_listener(view, substitute, Role::gated);
    view.gate = Gate::closed;
    ++gated_views;
    shared->switched_to_private |= served;
  }
  NEXT(close)(substitute);
  return view.gate != Gate::undecided;
}

bool open_gate(int fd, ListenerView& view) {
  const ConnectionTable* shared = attach(Retry::never);
  if (shared == nullptr || shared->gated != 0) return false;
  const KeepErrno keep;
  const uint32_t offer = fd_info(fd).index;
  // Wake the worker's other processes too. Each does the same in turn, so a knock stays queued until all have
  // switched.
  knock(private_endpoint(offer));
  const SwapLock lock;
  if (!lock || view.gate != Gate::closed) return false;
  int listener = view.kept.take();
  if (listener < 0) listener = open_listeners(view.served | OfferSet{1} << offer);
  if (listener < 0) return false;
  swap_listener(view, listener, Role::serving);
  NEXT(close)(listener);
  reset_gate(view, Gate::open);
  return true;
}

void update_gate(int fd, ListenerView& view) {
  if (view.gate == Gate::undecided) close_gate(fd, view);
  const ConnectionTable* shared = connection_table;
  if (view.gate != Gate::closed || shared == nullptr || shared->gated != 0) return;
  // A process that accepts opens the gate there, after emptying the private listener's queue. Any other opens
  // it at its second wait after admission: the first gives it the chance to accept.
  if (!view.accepts && view.waited_since_admission.exchange(true)) open_gate(fd, view);
}

void reset_gate(ListenerView& view, Gate next) {
  if (const int kept = view.kept.take(); kept >= 0) NEXT(close)(kept);
  if (view.gate.exchange(next) == Gate::closed) --gated_views;
}

bool may_pass_gate(int connection) {
  const KeepErrno keep;
  char byte;
  if (NEXT(recv)(connection, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0) return false;
  // A private Unix listener is abstract, and so has no permissions of its own. TCP gives no credentials.
  ucred peer{};
  socklen_t size = sizeof peer;
  NEXT(getsockopt)(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid == static_cast<uid_t>(-1) || peer.uid == geteuid() ||
         (connection_table != nullptr &&
          std::ranges::count(connection_table.load()->trusted_users, peer.uid) > 0);
}

Endpoint private_endpoint(uint32_t offer) {
  const Offer& substitute = private_offers()[offer];
  if (substitute.port == 0) return unix_endpoint(substitute.place);
  Endpoint endpoint{.size = sizeof(sockaddr_in)};
  *reinterpret_cast<sockaddr_in*>(endpoint.get()) = {
      AF_INET, htons(substitute.port), {htonl(INADDR_LOOPBACK)}};
  return endpoint;
}

int private_offer_at(Endpoint local) {
  for (uint32_t offer = 0; offer < private_offers().size(); ++offer) {
    Endpoint own = private_endpoint(offer);
    if (own.size == local.size && std::memcmp(own.get(), local.get(), own.size) == 0) return offer;
  }
  return -1;
}

void hide_private_address(Endpoint& local) {
  const int index = private_offer_at(local);
  if (index < 0) return;
  const Offer& offer = offers()[index];
  if (offer.port == 0) {
    local = unix_endpoint(offer.place);
  } else {
    reinterpret_cast<sockaddr_in*>(local.get())->sin_port = htons(offer.port);
  }
}

}  // namespace kume::preload
