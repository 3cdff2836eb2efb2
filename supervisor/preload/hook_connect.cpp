// connect, when a worker calls its own address. The supervisor already listens there, but alone the program
// would find the address free until it had bound it, and from then on would reach itself.

#include <cstring>

#include "preload/borrowing.h"
#include "preload/gate.h"
#include "preload/lender.h"
#include "preload/next.h"

namespace kume::preload {

KUME_HOOK(int, connect, int fd, const sockaddr* address, socklen_t size) {
  const Ledger* known = ledger;
  const bool settled = known != nullptr ? known->unbound == 0 && known->gated == 0 : sandboxed.load();
  const int offer = settled ? -1 : offer_reached_at(fd, address, size);
  Ledger* shared = offer >= 0 ? attach(Patience::brief, Purpose::looking) : nullptr;
  if (shared == nullptr) return NEXT(connect)(fd, address, size);
  if (has_offer(shared->unbound, offer)) return fail(ECONNREFUSED);
  if (shared->gated == 0 || private_offers().empty()) return NEXT(connect)(fd, address, size);
  // Said before the second look, so that an admission in between still has the connection collected.
  shared->redirected |= OfferSet{1} << offer;
  if (shared->gated == 0) return NEXT(connect)(fd, address, size);
  Endpoint target = disguise(private_endpoint(offer), guise_of(address->sa_family));
  return NEXT(connect)(fd, target.get(), target.size);
}

}  // namespace kume::preload
