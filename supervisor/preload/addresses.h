#pragma once

#include <sys/socket.h>

#include "preload/marks.h"

namespace kume::preload {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  // Cut to the caller's buffer, as the socket calls do.
  void copy_to(sockaddr* out, socklen_t* out_size) const;
};

// `@` stands for the leading zero of an abstract name.
Endpoint unix_endpoint(const char* path);

// 0 for anything but an IP address.
uint16_t port_of(const sockaddr* address, socklen_t size);

Guise guise_of(int family);

// The same place in the family that the program expects. An IPv6 address with no IPv4 form becomes one in
// the reserved 240.0.0.0/4, so that it never passes for a local or a real host.
Endpoint disguise(const Endpoint& endpoint, Guise guise);

// Whether it is an IPv4 address, in either family's form.
bool is_ipv4(const Endpoint& endpoint);

}  // namespace kume::preload
