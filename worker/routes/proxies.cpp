#include "routes/proxies.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "common/environment.h"

namespace kume::routes {
namespace {

using Ip = Proxies::Ip;

constexpr Ip kMappedIpv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Ip masked(Ip address, size_t bits) {
  for (; bits < 128; ++bits) address[bits / 8] &= ~(0x80U >> (bits % 8));
  return address;
}

std::optional<Ip> parse_ip(std::string_view text) {
  const std::string terminated(text);
  Ip address = kMappedIpv4;
  if (::inet_pton(AF_INET, terminated.c_str(), &address[12]) == 1) return address;
  if (::inet_pton(AF_INET6, terminated.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

// One item of X-Forwarded-For. Some proxies add the port.
std::optional<Ip> parse_hop(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t["), text.size()));
  text = text.substr(0, text.find_first_of(" \t]"));
  const auto address = parse_ip(text);
  return address ? address : parse_ip(text.substr(0, text.find(':')));
}

std::optional<Ip> ip_of(const sockaddr_storage& peer) {
  Ip address = kMappedIpv4;
  if (peer.ss_family == AF_INET) {
    std::memcpy(&address[12], &reinterpret_cast<const sockaddr_in&>(peer).sin_addr, 4);
  } else if (peer.ss_family == AF_INET6) {
    std::memcpy(address.data(), &reinterpret_cast<const sockaddr_in6&>(peer).sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return address;
}

}  // namespace

Result<> Proxies::trust(std::string_view network) {
  if (network == "unix") {
    trusts_unix_ = true;
    return {};
  }
  const size_t slash = network.find('/');
  const size_t width = network.find(':') == std::string_view::npos ? 32 : 128;
  const auto address = parse_ip(network.substr(0, slash));
  const auto bits = slash == std::string_view::npos ? width : whole_number(network.substr(slash + 1));
  if (!address || !bits || *bits > width) {
    return error("\"{}\" is not an IP address, a network such as 10.0.0.0/8, or unix", network);
  }
  const size_t counted = 128 - width + *bits;
  networks_.emplace_back(masked(*address, counted), counted);
  return {};
}

bool Proxies::trusts(const Ip& address) const {
  return std::any_of(networks_.begin(), networks_.end(),
                     [&](const auto& network) { return masked(address, network.second) == network.first; });
}

std::string Proxies::client(const sockaddr_storage& peer, std::string_view forwarded_for) const {
  std::optional<Ip> sender = ip_of(peer);
  while (sender ? trusts(*sender) : trusts_unix_) {
    const size_t comma = forwarded_for.rfind(',');
    const auto hop = parse_hop(forwarded_for.substr(comma + 1));
    if (!hop) break;
    sender = hop;
    forwarded_for = forwarded_for.substr(0, comma == std::string_view::npos ? 0 : comma);
  }
  if (!sender) return "unix";
  char text[INET6_ADDRSTRLEN];
  if (masked(*sender, 96) == kMappedIpv4) return ::inet_ntop(AF_INET, &(*sender)[12], text, sizeof text);
  return ::inet_ntop(AF_INET6, masked(*sender, 64).data(), text, sizeof text);
}

}  // namespace kume::routes
