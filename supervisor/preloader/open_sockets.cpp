#include "preloader/open_sockets.h"

#include <linux/inet_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <set>

#include "os/sock_diag.h"

namespace kume::preloader {
namespace {

using os::SockDiag;

// A bit for each TCP state up to TCP_CLOSING, except TCP_TIME_WAIT (6) and TCP_LISTEN (10). They are numbers
// because libc's header for the names clashes with the kernel's. Later states are left out, as newer kernels
// use one for a listener that has been shut down.
constexpr uint32_t kConnectionStates = ((1U << 12) - 1) & ~(1U << 6 | 1U << 10);

Result<> add_tcp(const SockDiag& kernel, uint8_t family, uint16_t port, OpenSockets& sockets) {
  inet_diag_req_v2 request{family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0, kConnectionStates};
  request.id.idiag_sport = htons(port);
  return kernel.ask(request, SockDiag::Scope::all, INET_DIAG_INFO, [&](auto description, auto info) {
    const auto socket = SockDiag::decode<inet_diag_msg>(description);
    if (socket.idiag_inode == 0) return;  // not accepted yet, or closed
    const uint32_t key =
        preload::client_key(socket.id.idiag_dst[family == AF_INET ? 0 : 3], socket.id.idiag_dport);
    const auto traffic = SockDiag::decode<tcp_info>(info);
    sockets[key] = sockets[socket.idiag_inode] = {socket.idiag_rqueue > 0, traffic.tcpi_bytes_received > 0,
                                                  traffic.tcpi_data_segs_out > 0};
  });
}

Result<> add_unix(const SockDiag& kernel, OpenSockets& sockets) {
  const unix_diag_req request{AF_UNIX, 0, 0, kConnectionStates, 0, UDIAG_SHOW_RQLEN};
  return kernel.ask(request, SockDiag::Scope::all, UNIX_DIAG_RQLEN, [&](auto description, auto queues) {
    sockets[SockDiag::decode<unix_diag_msg>(description).udiag_ino] = {
        SockDiag::decode<unix_diag_rqlen>(queues).udiag_rqueue > 0, std::nullopt};
  });
}

}  // namespace

std::optional<OpenSockets> list_open_sockets(std::span<const preload::ConnectionTable::Listener> listeners) {
  const auto kernel = SockDiag::open();
  if (!kernel) return std::nullopt;
  std::set<std::pair<uint16_t, uint16_t>> places;
  for (const auto& listener : listeners) places.emplace(listener.family, listener.port);
  OpenSockets sockets;
  for (const auto& [family, port] : places) {
    if (!(family == AF_UNIX ? add_unix(*kernel, sockets) : add_tcp(*kernel, family, port, sockets))) {
      return std::nullopt;
    }
  }
  return sockets;
}

}  // namespace kume::preloader
