#include "preload/gate.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "preload/borrowing.h"
#include "preload/lender.h"
#include "preload/next.h"

namespace kume::preload {

bool close_gate(int fd, View& view) {
  Ledger* shared = ledger;
  if (view.gate != Gate::undecided || shared == nullptr) return true;
  const KeepErrno keep;
  const Mark mark = mark_of(fd);
  const OfferSet served = view.served | OfferSet{1} << mark.index;
  // A connection that was sent to the private listener waits there even after admission.
  const bool awaited = (shared->redirected & ~shared->attended & served) != 0;
  if (mark.parked || (shared->gated == 0 && !awaited)) {
    view.gate = Gate::open;
    return true;
  }
  const int stand_in = borrow_private(mark.index);
  if (stand_in < 0) return false;
  const SwapLock lock;
  const int kept = lock && view.gate == Gate::undecided ? NEXT(fcntl)(fd, F_DUPFD_CLOEXEC, 3) : -1;
  if (kept >= 0) {
    view.kept = {kept, mark.inode};
    swap_listener(view, stand_in, Role::gated);
    view.gate = Gate::closed;
    ++gated_views;
    shared->attended |= served;
  }
  NEXT(close)(stand_in);
  return view.gate != Gate::undecided;
}

bool open_gate(int fd, View& view) {
  const Ledger* shared = attach(Patience::brief);
  if (shared == nullptr || shared->gated != 0) return false;
  const KeepErrno keep;
  const uint32_t offer = mark_of(fd).index;
  // The worker's other processes need waking too. The last knock stays until the last of them has left.
  knock(private_endpoint(offer));
  const SwapLock lock;
  if (!lock || view.gate != Gate::closed) return false;
  int listener = view.kept.take();
  if (listener < 0) listener = open_listeners(view.served | OfferSet{1} << offer);
  if (listener < 0) return false;
  swap_listener(view, listener, Role::serving);
  NEXT(close)(listener);
  leave_gate(view, Gate::open);
  return true;
}

void follow_gate(int fd, View& view) {
  if (view.gate == Gate::undecided) close_gate(fd, view);
  const Ledger* shared = ledger;
  if (view.gate != Gate::closed || shared == nullptr || shared->gated != 0) return;
  // One that accepts must first collect what waits at the private listener, and is given a wake-up to show
  // it.
  if (!view.accepts && view.told_of_admission.exchange(true)) open_gate(fd, view);
}

void leave_gate(View& view, Gate next) {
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
         (ledger != nullptr && std::ranges::count(ledger.load()->trusted_users, peer.uid) > 0);
}

Endpoint private_endpoint(uint32_t offer) {
  const Offer& stand_in = private_offers()[offer];
  if (stand_in.port == 0) return unix_endpoint(stand_in.place);
  Endpoint endpoint{.size = sizeof(sockaddr_in)};
  *reinterpret_cast<sockaddr_in*>(endpoint.get()) = {AF_INET, htons(stand_in.port), {htonl(INADDR_LOOPBACK)}};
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
