#pragma once

#include "preload/listeners.h"

// What a `bind` is given. Where several offers share the port, as 127.0.0.1 and ::1 may, and the program
// has no socket for the others, it is given a bundle: an epoll set of them, which it polls and accepts on.
namespace kume::preload {

// Puts the offered listener in place of `fd`, if the address asks for one.
bool borrow_listener(int fd, const sockaddr* address, socklen_t size);

// A new descriptor that is readable whenever one of these listeners is, or -1.
int open_listeners(OfferSet served);

// The offer that connecting `fd` to the address would reach, or -1.
int offer_reached_at(int fd, const sockaddr* address, socklen_t size);
// Whether a socket with this local address may be one of the offers, or a connection to one.
bool is_offered_address(const sockaddr* address, socklen_t size);

// The listener that stands behind bundles for this offer, or -1.
int bundle_member(uint32_t offer);

// Whether the path, from the directory `from`, is that of an offered Unix socket.
bool is_offered_path(int from, const char* path);

}  // namespace kume::preload
