#pragma once

#include "preload/listeners.h"

// Keeps users away from a worker until the supervisor has found it ready. When the program first waits on a
// listener or accepts from it, a private listener takes its place, to which only probes and the worker itself
// connect. When the supervisor admits the worker, it makes an empty connection there (a knock) to wake the
// program, and the shared listener is put back.
//
// A program whose `accept` the library never sees keeps the shared listener, so it has no gate but works.
namespace kume::preload {

// How many of this process's views have a private listener in place.
inline std::atomic<int> gated_views;

// Switches `fd` to the private listener, if the worker is gated. False if that is needed but failed for now.
bool close_gate(int fd, ListenerView& view);
// Switches back to the shared listener, if the worker has been admitted. Call it only when the private
// listener's queue is empty.
bool open_gate(int fd, ListenerView& view);

// Closes or opens the gate as needed. Call it before the program waits on the listener, since a process may
// wait and never accept, as PHP-FPM's master does.
void update_gate(int fd, ListenerView& view);
// Resets the view's gate, once it has no private listener any more or is about to be bound anew.
void reset_gate(ListenerView& view, Gate next);

// Whether a connection from a private listener may reach the program: it has not been closed without data,
// and its peer is a trusted user.
bool may_pass_gate(int connection);

// Where the offer's private listener is.
Endpoint private_endpoint(uint32_t offer);
// The offer whose private listener has this local address, or -1.
int private_offer_at(Endpoint local);
// Turns a private listener's address into its offer's port or path.
void hide_private_address(Endpoint& local);

}  // namespace kume::preload
