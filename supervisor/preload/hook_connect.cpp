// connect, for a worker that connects to its own address. Without Kume, that is refused until the program has
// bound the address, and reaches the program itself afterwards. This keeps both true, although the supervisor
// listens there all along.

#include <cstring>

#include "preload/borrowing.h"
#include "preload/gate.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {

KUME_HOOK(int, connect, int fd, const sockaddr* address, socklen_t size) {
  const ConnectionTable* known = connection_table;
  const bool settled = known != nullptr ? known->unbound == 0 && known->gated == 0 : sandboxed.load();
  const int offer = settled ? -1 : offer_reached_at(fd, address, size);
  ConnectionTable* shared = offer >= 0 ? attach(Retry::never, Purpose::inspecting) : nullptr;
  if (shared == nullptr) return NEXT(connect)(fd, address, size);
  if (has_offer(shared->unbound, offer)) return fail(ECONNREFUSED);
  if (shared->gated == 0 || private_offers().empty()) return NEXT(connect)(fd, address, size);
  // Set this before checking `gated` again, so that an admission in between keeps the private listener open.
  shared->redirected |= OfferSet{1} << offer;
  if (shared->gated == 0) return NEXT(connect)(fd, address, size);
  Endpoint target = to_family(private_endpoint(offer), apparent_family_of(address->sa_family));
  return NEXT(connect)(fd, target.get(), target.size);
}

}  // namespace kume::preload
