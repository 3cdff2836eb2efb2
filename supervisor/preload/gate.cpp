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
  const Ledger& shared = *ledger;
  if (shared.gated != 0) return false;
  const KeepErrno keep;
  const uint32_t offer = mark_of(fd).index;
  // The worker's other processes need waking too. The last knock stays until the last of them has left.
  knock(private_endpoint(shared, offer));
  const SwapLock lock;
  if (!lock || view.gate != Gate::closed) return false;
  int listener = view.kept.take();
  if (listener < 0) listener = open_listeners(view.served | OfferSet{1} << offer);
  if (listener < 0) return false;
  swap_listener(view, listener, Role::serving);
  NEXT(close)(listener);
  view.gate = Gate::open;
  --gated_views;
  return true;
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
         std::ranges::count(ledger.load()->trusted_users, peer.uid) > 0;
}

Endpoint private_endpoint(const Ledger& shared, uint32_t offer) {
  const Ledger::PrivateListener& listener = shared.private_listeners[offer];
  Endpoint endpoint{.size = std::min<socklen_t>(listener.size, sizeof listener.address)};
  std::memcpy(&endpoint.storage, listener.address, endpoint.size);
  return endpoint;
}

void hide_private_port(Endpoint& local) {
  const uint16_t port = port_of(local.get(), local.size);
  for (uint32_t offer = 0; port != 0 && offer < offers().size(); ++offer) {
    Endpoint hidden = private_endpoint(*ledger, offer);
    if (port_of(hidden.get(), hidden.size) == port)
      reinterpret_cast<sockaddr_in*>(local.get())->sin_port = htons(offers()[offer].port);
  }
}

}  // namespace kume::preload
