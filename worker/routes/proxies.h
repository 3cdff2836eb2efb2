#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace kume::routes {

// Tells clients apart, behind the proxies that the operator trusts too.
class Proxies {
 public:
  using Ip = std::array<uint8_t, 16>;  // IPv4 is mapped into IPv6

  // An address, `ADDRESS/BITS`, or `unix` for whatever connects to a Unix socket.
  Result<> trust(std::string_view network);
  bool any() const { return trusts_unix_ || !networks_.empty(); }

  // Names the nearest sender that is not a trusted proxy; what it says of others is not believed. An IPv6
  // client is its /64, since one machine commonly has all of that.
  std::string client(const sockaddr_storage& peer, std::string_view forwarded_for) const;

 private:
  bool trusts(const Ip& address) const;

  std::vector<std::pair<Ip, size_t>> networks_;  // with the number of bits that count
  bool trusts_unix_ = false;
};

}  // namespace kume::routes
