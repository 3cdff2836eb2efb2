#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace kume {

// Where a stream socket listens.
struct Address {
  std::string host;  // numeric IPv4 or IPv6, in its shortest form; empty for a Unix socket
  uint16_t port = 0;
  std::string path;  // of a Unix socket

  bool is_unix() const { return host.empty(); }
  bool is_loopback() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
  // Where a client on this machine connects: loopback in place of a wildcard.
  Address reachable() const;
  // `127.0.0.1:80`, `[::]:80` or `unix:/path`.
  std::string text() const;
  bool operator==(const Address&) const = default;
};

// Reads `8431` (loopback), `host:port`, `[::]:port` or `unix:PATH`. A host name is resolved at once.
Result<Address> parse_address(std::string_view text);

// An address as the socket calls take it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;

  int family() const { return storage.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

Result<SocketAddress> socket_address(const Address& address);

// The address that a socket is bound to.
Result<Address> local_address(int socket);

}  // namespace kume
