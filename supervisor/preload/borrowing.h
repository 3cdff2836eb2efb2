#pragma once

#include "preload/listeners.h"

// Replaces the socket that a program binds with the supervisor's listener for that address (an offer).
// Several offers may share a port, as 127.0.0.1 and ::1 do. If the program has one socket for them all, it
// gets a bundle: an epoll fd that watches those listeners, and that the program polls and accepts on as if it
// were a socket.
namespace kume::preload {

// Puts the offered listener in place of `fd`, if the address asks for one.
bool borrow_listener(int fd, const sockaddr* address, socklen_t size);

// A new descriptor that is readable whenever one of these listeners is, or -1.
int open_listeners(OfferSet served);

// The offer that connecting `fd` to the address would reach, or -1.
int offer_reached_at(int fd, const sockaddr* address, socklen_t size);
// Whether a socket with this local address may be one of the offers, or a connection to one.
bool is_offered_address(const sockaddr* address, socklen_t size);

// This offer's listener, as bundles use it, or -1.
int bundle_member(uint32_t offer);

// Whether the path, from the directory `from`, is that of an offered Unix socket.
bool is_offered_path(int from, const char* path);

}  // namespace kume::preload
