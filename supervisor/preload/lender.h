#pragma once

#include <sys/un.h>

#include <span>

#include "preload/layout.h"

// This process's link to the supervisor.
namespace kume::preload {

struct Offer {
  uint32_t inode;
  uint16_t port;  // 0 for a Unix socket
  Declared declared;
  char place[sizeof sockaddr_un::sun_path];  // a numeric host, or a path
};

// Reads the environment, before the program can change it. False if this is no worker's descendant.
bool read_offers();
std::span<const Offer> offers();
// The private listener of each offer; none unless the worker was started gated.
std::span<const Offer> private_offers();

enum class Patience {
  brief,    // one attempt: a client is waiting
  lasting,  // outlasts a restart of the supervisor
};

// Null until this process, or the one it was forked from, has attached.
inline std::atomic<Ledger*> ledger;

// True also while this process can't tell.
inline bool still_starting() {
  return !offers().empty() && (ledger == nullptr || ledger.load()->waiting == 0 || ledger.load()->gated != 0);
}

// The program has bound these offers, or uses the descriptors that it inherited for them.
inline void note_bound(OfferSet served) {
  Ledger* shared = ledger;
  if (shared != nullptr && (shared->unbound & served) != 0) shared->unbound &= ~served;
}

Ledger* attach(Patience patience, Purpose purpose = Purpose::serving);
// A new descriptor for the offered listener, or -1.
int borrow(uint32_t offer);
int borrow_private(uint32_t offer);
// Never waits; the datagram may be lost.
void tell(std::string_view verb, uint32_t number = 0);

}  // namespace kume::preload
