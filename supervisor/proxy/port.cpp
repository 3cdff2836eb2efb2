#include "proxy/port.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <optional>
#include <tuple>

#include "os/sock_diag.h"

namespace kume::proxy {
namespace {

constexpr unsigned kFirstPort = 61000;
constexpr unsigned kPorts = 65536 - kFirstPort;

// Binds without SO_REUSEADDR, as the least careful program would. Gives the port, or 0 if it is taken.
uint16_t try_bind(uint16_t port) {
  Fd socket(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int off = 0;
  const bool dual = socket && ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0;
  if (!dual) socket.reset(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Result<SocketAddress> any = socket_address({dual ? "::" : "0.0.0.0", port});
  if (!any || ::bind(socket.get(), any->get(), any->size) != 0) return 0;
  const Result<Address> bound = local_address(socket.get());
  return bound ? bound->port : 0;
}

}  // namespace

Port reserve_port(uint16_t number) {
  Port port{number, Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  sockaddr_un name{.sun_family = AF_UNIX};
  fmt::format_to(name.sun_path + 1, "kume-port-{}", number);
  if (::bind(port.reservation.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0)
    port.reservation.reset();
  return port;
}

Result<Port> choose_port(const std::string& seed) {
  const size_t start = std::hash<std::string>()(seed) % kPorts;
  for (size_t tried = 0; tried <= kPorts; ++tried) {
    Port port = reserve_port(tried < kPorts ? kFirstPort + (start + tried) % kPorts : try_bind(0));
    if (port.reservation && try_bind(port.number) != 0) return port;
  }
  return errno_error("cannot find a free port for the worker");
}

Result<Fd> listen_on(uint16_t port) {
  const SocketAddress address = KUME_TRY(socket_address({"127.0.0.1", port}));
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(socket.get(), address.get(), address.size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
    return errno_error("cannot listen on its own port, {}", port);
  return socket;
}

Result<std::vector<ListeningSocket>> listeners_on(uint16_t port) {
  using os::SockDiag;
  const SockDiag kernel = KUME_TRY(SockDiag::open());
  std::vector<ListeningSocket> found;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{family, IPPROTO_TCP, 0, 0, 1U << TCP_LISTEN, {.idiag_sport = htons(port)}};
    KUME_TRY(
        kernel.ask(request, SockDiag::Scope::all, INET_DIAG_SKV6ONLY, [&](auto description, auto v6_only) {
          const auto socket = SockDiag::decode<inet_diag_msg>(description);
          char host[INET6_ADDRSTRLEN] = "";
          ::inet_ntop(family, socket.id.idiag_src, host, sizeof host);
          if (ntohs(socket.id.idiag_sport) != port) return;
          found.push_back({{host, port},
                           socket.idiag_inode,
                           socket.idiag_uid,
                           socket.idiag_rqueue,
                           socket.id.idiag_if != 0,
                           SockDiag::decode<uint8_t>(v6_only) != 0});
        }));
  }
  return found;
}

Result<Address> loopback_address(const std::vector<ListeningSocket>& sockets) {
  std::optional<Address> v6;
  for (const auto& [address, inode, uid, queued, confined, v6_only] : sockets) {
    const std::string& host = address.host;
    if (host == "0.0.0.0" || host == "127.0.0.1" || host == "::ffff:127.0.0.1" || (host == "::" && !v6_only))
      return Address{"127.0.0.1", address.port};
    if (host == "::" || host == "::1") v6 = Address{"::1", address.port};
  }
  if (v6) return *v6;
  return error("it listens on {}, where the proxy does not look; have it bind 127.0.0.1, or every interface",
               sockets.front().address.text());
}

void knock(const Address& address) {
  const Result<SocketAddress> target = socket_address(address);
  if (!target) return;
  const Fd socket(::socket(target->family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  std::ignore = ::connect(socket.get(), target->get(), target->size);
}

Result<> confine_to_loopback(int socket) {
  if (::setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) != 0)
    return errno_error("cannot bind it to lo");
  return {};
}

}  // namespace kume::proxy
