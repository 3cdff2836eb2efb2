#include "preload/addresses.h"

#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

namespace kume::preload {
namespace {

template <class Address>
Endpoint endpoint_of(const Address& address) {
  Endpoint endpoint{.size = sizeof address};
  std::memcpy(&endpoint.storage, &address, sizeof address);
  return endpoint;
}

template <class Address>
Address read_as(const void* memory) {
  Address address;
  std::memcpy(&address, memory, sizeof address);
  return address;
}

in_addr_t narrowed(const in6_addr& host) {
  if (IN6_IS_ADDR_V4MAPPED(&host) || IN6_IS_ADDR_UNSPECIFIED(&host)) return host.s6_addr32[3];
  if (IN6_IS_ADDR_LOOPBACK(&host)) return htonl(INADDR_LOOPBACK);
  uint32_t hash = 0;
  for (const uint8_t byte : host.s6_addr) hash = hash * 16'777'619 + byte;
  return htonl(0xF000'0000 | hash >> 4);
}

}  // namespace

void Endpoint::copy_to(sockaddr* out, socklen_t* out_size) const {
  if (out == nullptr || out_size == nullptr) return;
  std::memcpy(out, &storage, std::min<size_t>({size, *out_size, sizeof storage}));
  *out_size = size;
}

Endpoint unix_endpoint(const char* path) {
  sockaddr_un address{AF_UNIX};
  const size_t length = std::min(std::strlen(path), sizeof address.sun_path - 1);
  std::memcpy(address.sun_path, path, length);
  if (*path == '@') address.sun_path[0] = '\0';
  Endpoint endpoint = endpoint_of(address);
  endpoint.size = offsetof(sockaddr_un, sun_path) + length + (*path == '@' ? 0 : 1);
  return endpoint;
}

uint16_t port_of(const sockaddr* address, socklen_t size) {
  if (address == nullptr || size < sizeof(sockaddr_in)) return 0;
  if (address->sa_family != AF_INET && address->sa_family != AF_INET6) return 0;
  return ntohs(read_as<sockaddr_in>(address).sin_port);
}

ApparentFamily apparent_family_of(int family) {
  return family == AF_INET    ? ApparentFamily::ipv4
         : family == AF_INET6 ? ApparentFamily::ipv6
                              : ApparentFamily::actual;
}

bool is_ipv4(const Endpoint& endpoint) {
  if (endpoint.storage.ss_family != AF_INET6) return endpoint.storage.ss_family == AF_INET;
  const in6_addr host = read_as<sockaddr_in6>(&endpoint.storage).sin6_addr;
  return IN6_IS_ADDR_V4MAPPED(&host);
}

Endpoint to_family(const Endpoint& endpoint, ApparentFamily apparent_family) {
  if (apparent_family == ApparentFamily::ipv6 && endpoint.storage.ss_family == AF_INET) {
    const auto actual = read_as<sockaddr_in>(&endpoint.storage);
    sockaddr_in6 mapped{.sin6_family = AF_INET6, .sin6_port = actual.sin_port};
    mapped.sin6_addr.s6_addr32[2] = htonl(0xFFFF);
    mapped.sin6_addr.s6_addr32[3] = actual.sin_addr.s_addr;
    return endpoint_of(mapped);
  }
  if (apparent_family == ApparentFamily::ipv4 && endpoint.storage.ss_family == AF_INET6) {
    const auto actual = read_as<sockaddr_in6>(&endpoint.storage);
    return endpoint_of(sockaddr_in{AF_INET, actual.sin6_port, {narrowed(actual.sin6_addr)}});
  }
  return endpoint;
}

}  // namespace kume::preload
