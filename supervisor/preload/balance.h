#pragma once

#include "preload/listeners.h"

// Spreads a burst of connections over a service's workers. Left to the kernel, whichever wakes first takes
// nearly all of it, and with keep-alive it stays that way. Each worker counts its recent connections in the
// peer table, and leaves new ones to a peer that has fewer.
namespace kume::preload {

// Maps the table. Without one, the calls below do nothing.
void join_peers(const char* path, uint32_t own_index);

// Tells the other workers whether this one accepts from the shared listener.
void set_accepts_shared(bool taking);
void count_opened();
void count_closed();

// Set by any read or write on a connection. A worker without traffic sleeps briefly before it leaves a
// connection to a peer, as it would otherwise spin.
inline std::atomic<bool> had_traffic;

// True if a waiting connection should be left to a less loaded worker, so that accept must fail with EAGAIN.
// The program is woken again if the connection stays in the queue.
bool yields_to_peer(int fd, ListenerView& view);

}  // namespace kume::preload
