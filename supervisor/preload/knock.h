#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include <charconv>
#include <cstddef>
#include <cstring>
#include <string_view>

// A knock is an empty connection that Kume makes to a listener, to wake those who wait on it. It comes from
// an address of its own, so that the library can close it without the program's seeing it.
namespace kume::preload {

inline constexpr in_addr_t kKnockHost = 0x7F4B'554D;  // 127.75.85.77
inline constexpr std::string_view kKnockName{"\0kume-knock-", 12};

// Writes the address that a knocking socket of this family binds, and gives its size: 0 for IPv6, whose
// loopback has no address to spare. `pid` and `count` keep Unix sockets apart.
inline socklen_t knock_source(int family, uint32_t pid, uint32_t count, sockaddr_storage& out) {
  if (family == AF_INET) {
    const sockaddr_in source{AF_INET, 0, {htonl(kKnockHost)}};
    std::memcpy(&out, &source, sizeof source);
    return sizeof source;
  }
  if (family != AF_UNIX) return 0;
  sockaddr_un source{AF_UNIX};
  char* digits = source.sun_path + kKnockName.size();
  std::memcpy(source.sun_path, kKnockName.data(), kKnockName.size());
  const char* end = std::to_chars(digits, digits + 16, uint64_t{pid} << 32 | count, 16).ptr;
  std::memcpy(&out, &source, sizeof source);
  return offsetof(sockaddr_un, sun_path) + (end - source.sun_path);
}

inline bool is_knock(const sockaddr_storage& peer, socklen_t size) {
  const auto holds = [&](size_t offset, const void* bytes, size_t count) {
    return size >= offset + count &&
           std::memcmp(reinterpret_cast<const char*>(&peer) + offset, bytes, count) == 0;
  };
  const uint32_t mapped[] = {0, 0, htonl(0xFFFF), htonl(kKnockHost)};
  if (peer.ss_family == AF_INET) return holds(offsetof(sockaddr_in, sin_addr), &mapped[3], sizeof mapped[3]);
  if (peer.ss_family == AF_INET6) return holds(offsetof(sockaddr_in6, sin6_addr), mapped, sizeof mapped);
  return holds(offsetof(sockaddr_un, sun_path), kKnockName.data(), kKnockName.size());
}

}  // namespace kume::preload
