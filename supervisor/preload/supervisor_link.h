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

enum class Retry {
  never,         // a single attempt, since a client is waiting
  persistently,  // keeps trying for long enough to outlast a restart of the supervisor
};

// Null until this process, or the one it was forked from, has attached.
inline std::atomic<ConnectionTable*> connection_table;

// Whether the worker is still gated, or has yet to wait for connections. Also true before `attach`.
inline bool still_starting() {
  return !offers().empty() && (connection_table == nullptr || connection_table.load()->waiting == 0 ||
                               connection_table.load()->gated != 0);
}

// The program has bound these offers, or uses the descriptors that it inherited for them.
inline void note_bound(OfferSet served) {
  ConnectionTable* shared = connection_table;
  if (shared != nullptr && (shared->unbound & served) != 0) shared->unbound &= ~served;
}

ConnectionTable* attach(Retry retry, Purpose purpose = Purpose::serving);
// A new descriptor for the offered listener, or -1.
int borrow(uint32_t offer);
int borrow_private(uint32_t offer);
// Sends a message to the supervisor without waiting; it may be lost.
void notify_supervisor(std::string_view request_name, uint32_t number = 0);

}  // namespace kume::preload
