#include "common/address.h"

#include <netdb.h>
#include <sys/un.h>

#include <charconv>
#include <cstring>
#include <memory>

namespace kume {
namespace {

Result<SocketAddress> look_up(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    return error("cannot resolve the host \"{}\": {}", host, ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  // A name with both families, such as localhost, means its IPv4 address.
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  SocketAddress found{.size = chosen->ai_addrlen};
  std::memcpy(&found.storage, chosen->ai_addr, found.size);
  return found;
}

Result<Address> from_socket_address(const SocketAddress& raw) {
  if (raw.family() == AF_UNIX)
    return Address{.path = reinterpret_cast<const sockaddr_un*>(raw.get())->sun_path};
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (const int code = ::getnameinfo(raw.get(), raw.size, host, sizeof host, port, sizeof port,
                                     NI_NUMERICHOST | NI_NUMERICSERV)) {
    return error("cannot read a socket's address: {}", ::gai_strerror(code));
  }
  return Address{.host = host, .port = static_cast<uint16_t>(std::stoi(port))};
}

}  // namespace

bool Address::is_loopback() const { return host.starts_with("127.") || host == "::1"; }

Address Address::reachable() const {
  if (!is_wildcard()) return *this;
  return {.host = host == "::" ? "::1" : "127.0.0.1", .port = port};
}

std::string Address::text() const {
  if (is_unix()) return "unix:" + path;
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Result<Address> parse_address(std::string_view text) {
  if (text.starts_with("unix:")) {
    if (text.size() == 5) return error("\"unix:\" needs a path after it");
    return Address{.path = std::string(text.substr(5))};
  }
  const size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "127.0.0.1" : text.substr(0, colon);
  const std::string_view digits = text.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), port);
  if (failure != std::errc{} || end != digits.end() || port == 0) {
    return error(
        "\"{}\" is not an address: write PORT, HOST:PORT, [::]:PORT or unix:PATH, with a port from 1 to "
        "65535",
        text);
  }
  if (host.empty() || host == "*") {
    return error(
        "\"{0}\" names no host: write {1} for this machine alone, or 0.0.0.0:{1} for every interface", text,
        port);
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return error("\"{}\" is not an address: put an IPv6 host in brackets, as in [::1]:{}", text, port);
  }
  return from_socket_address(KUME_TRY(look_up(std::string(host), port)));
}

Result<SocketAddress> socket_address(const Address& address) {
  if (!address.is_unix()) return look_up(address.host, address.port);
  SocketAddress raw{.size = sizeof(sockaddr_un)};
  auto* local = reinterpret_cast<sockaddr_un*>(&raw.storage);
  if (address.path.size() >= sizeof local->sun_path) {
    return error("the socket path {} is longer than the kernel's limit of {} bytes", address.path,
                 sizeof local->sun_path - 1);
  }
  local->sun_family = AF_UNIX;
  address.path.copy(local->sun_path, address.path.size());
  return raw;
}

Result<Address> local_address(int socket) {
  SocketAddress raw{.size = sizeof(sockaddr_storage)};
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&raw.storage), &raw.size) != 0) {
    return errno_error("cannot read the address of fd {}", socket);
  }
  return from_socket_address(raw);
}

}  // namespace kume
