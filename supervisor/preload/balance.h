#pragma once

#include "preload/listeners.h"

// Spreads a burst of connections over a service's workers. Left to the kernel, whichever wakes first takes
// nearly all of it, and with keep-alive it stays that way. Each worker counts its recent connections in the
// peer table, and leaves new ones to a peer that has fewer.
namespace kume::preload {

// Maps the table. Without one, the calls below do nothing.
void join_peers(const char* path, uint32_t own_index);

// Whether this worker takes connections from the shared listener.
void set_taking_turns(bool taking);
void count_opened();
void count_closed();

// Set by any read or write on a connection, to tell a worker that has other work from one that would spin.
inline std::atomic<bool> had_traffic;

// True if the program should be told that no connection waits. It is woken again if one still does.
bool leaves_to_peer(int fd, View& view);

}  // namespace kume::preload
