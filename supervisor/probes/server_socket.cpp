#include "probes/server_socket.h"

#include <linux/inet_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "common/address.h"

namespace kume::probes {
namespace {

using os::SockDiag;

void copy_endpoint(const sockaddr_storage& from, __be16& port, __be32 (&host)[4]) {
  if (from.ss_family == AF_INET) {
    const auto& address = reinterpret_cast<const sockaddr_in&>(from);
    port = address.sin_port;
    host[0] = address.sin_addr.s_addr;
  } else {
    const auto& address = reinterpret_cast<const sockaddr_in6&>(from);
    port = address.sin6_port;
    std::memcpy(host, &address.sin6_addr, sizeof host);
  }
}

}  // namespace

Result<ServerSocket> find_server_socket(const SockDiag& kernel, int socket) {
  SocketAddress local{.size = sizeof(sockaddr_storage)};
  SocketAddress remote = local;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&local.storage), &local.size) != 0 ||
      ::getpeername(socket, reinterpret_cast<sockaddr*>(&remote.storage), &remote.size) != 0) {
    return ServerSocket{};  // not connected yet
  }
  if (local.family() == AF_UNIX)
    return ServerSocket{.inode = KUME_TRY(kernel.unix_attribute(socket, UDIAG_SHOW_PEER, UNIX_DIAG_PEER))};

  inet_diag_req_v2 question{.sdiag_family = static_cast<uint8_t>(local.family()),
                            .sdiag_protocol = IPPROTO_TCP,
                            .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  copy_endpoint(remote.storage, question.id.idiag_sport, question.id.idiag_src);
  copy_endpoint(local.storage, question.id.idiag_dport, question.id.idiag_dst);
  inet_diag_msg answer{};
  const auto take = [&](std::string_view description, std::string_view) {
    answer = SockDiag::decode<inet_diag_msg>(description);
  };
  KUME_TRY(kernel.ask(question, SockDiag::Scope::one, INET_DIAG_NONE, take));
  // If the connection has no server socket yet, the kernel describes the listener instead. All workers hold
  // that one, so its inode identifies none of them.
  if (answer.idiag_state == TCP_LISTEN) return ServerSocket{.deferred = true};
  return ServerSocket{.inode = answer.idiag_inode, .deferred = answer.idiag_state == TCP_SYN_RECV};
}

}  // namespace kume::probes
