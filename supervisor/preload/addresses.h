#pragma once

#include <sys/socket.h>

#include "preload/fd_table.h"

namespace kume::preload {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  // Truncates to the caller's buffer, as the socket calls do.
  void copy_to(sockaddr* out, socklen_t* out_size) const;
};

// `@` stands for the leading zero of an abstract name.
Endpoint unix_endpoint(const char* path);

// 0 for anything but an IP address.
uint16_t port_of(const sockaddr* address, socklen_t size);

ApparentFamily apparent_family_of(int family);

// Converts the address to the family that the program expects. An IPv6 address with no IPv4 form is hashed
// into the reserved 240.0.0.0/4, so that it is never mistaken for a local or a real host.
Endpoint to_family(const Endpoint& endpoint, ApparentFamily apparent_family);

// Whether it is an IPv4 address, in either family's form.
bool is_ipv4(const Endpoint& endpoint);

}  // namespace kume::preload
