#pragma once

#include "preload/listeners.h"

// Keeps users away from a worker until the supervisor has found it ready. When the program first waits on a
// listener or accepts from it, a private listener takes its place, to which only probes and the worker itself
// connect. On admission the supervisor knocks there, and the shared listener is put back.
//
// A program whose `accept` the library never sees keeps the shared listener, so it has no gate but works.
namespace kume::preload {

// How many of this process's views have a private listener in place.
inline std::atomic<int> gated_views;

// Puts the private listener in place if that is due. False if it is due and can't be done now.
bool close_gate(int fd, View& view);
// For a private listener that has no connection left: puts the shared one back, if the worker is admitted.
bool open_gate(int fd, View& view);

// Before the program waits on the listener. A process may wait and never accept, as PHP-FPM's master does.
void follow_gate(int fd, View& view);
// The view has no private listener any more, or is about to be bound anew.
void leave_gate(View& view, Gate next);

// Whether a connection from a private listener is for the program: no knock, and from no stranger.
bool may_pass_gate(int connection);

// Where the offer's private listener is.
Endpoint private_endpoint(uint32_t offer);
// The offer whose private listener has this local address, or -1.
int private_offer_at(Endpoint local);
// Turns a private listener's address into its offer's port or path.
void hide_private_address(Endpoint& local);

}  // namespace kume::preload
