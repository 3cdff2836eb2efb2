#include "lending/open_sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>
#include <set>
#include <vector>

#include "common/fd.h"

namespace kume::lending {
namespace {

// TCP_TIME_WAIT and TCP_LISTEN, whose header clashes with the kernel's.
constexpr uint32_t kConnectionStates = ~(1U << 6 | 1U << 10);

// Calls visit(fixed part, the attribute of type `wanted` or nothing) for each socket.
template <class Reply, class Request, class Visit>
bool dump(int channel, const Request& request, int wanted, Visit visit) {
  const struct {
    nlmsghdr header;
    Request body;
  } question{{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, request};
  if (send(channel, &question, sizeof question, 0) < 0) return false;

  std::vector<nlmsghdr> buffer(32768 / sizeof(nlmsghdr));
  for (;;) {
    ssize_t size = recv(channel, buffer.data(), buffer.size() * sizeof(nlmsghdr), MSG_DONTWAIT);
    if (size <= 0) return false;
    for (nlmsghdr* header = buffer.data(); NLMSG_OK(header, size); header = NLMSG_NEXT(header, size)) {
      if (header->nlmsg_type == NLMSG_ERROR) return false;
      if (header->nlmsg_type == NLMSG_DONE) return *static_cast<const int*>(NLMSG_DATA(header)) == 0;
      auto* reply = static_cast<Reply*>(NLMSG_DATA(header));
      int left = static_cast<int>(NLMSG_PAYLOAD(header, sizeof(Reply)));
      std::string_view found;
      for (auto* item = reinterpret_cast<rtattr*>(reply + 1); RTA_OK(item, left);
           item = RTA_NEXT(item, left)) {
        if (item->rta_type == wanted) found = {static_cast<const char*>(RTA_DATA(item)), RTA_PAYLOAD(item)};
      }
      visit(*reply, found);
    }
  }
}

// Kernels differ in how much of a structure they send.
template <class Value>
Value decode(std::string_view bytes) {
  Value value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

bool add_tcp(int channel, uint8_t family, uint16_t port, OpenSockets& sockets) {
  inet_diag_req_v2 request{family, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0, kConnectionStates};
  request.id.idiag_sport = htons(port);
  return dump<inet_diag_msg>(channel, request, INET_DIAG_INFO, [&](const auto& reply, std::string_view info) {
    sockets[reply.idiag_inode] = {reply.idiag_rqueue > 0, decode<tcp_info>(info).tcpi_bytes_received > 0};
  });
}

bool add_unix(int channel, OpenSockets& sockets) {
  const unix_diag_req request{AF_UNIX, 0, 0, kConnectionStates, 0, UDIAG_SHOW_RQLEN};
  return dump<unix_diag_msg>(
      channel, request, UNIX_DIAG_RQLEN, [&](const auto& reply, std::string_view queues) {
        sockets[reply.udiag_ino] = {decode<unix_diag_rqlen>(queues).udiag_rqueue > 0, std::nullopt};
      });
}

}  // namespace

std::optional<OpenSockets> list_open_sockets(std::span<const preload::Ledger::Listener> listeners) {
  const Fd channel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!channel) return std::nullopt;
  std::set<std::pair<uint16_t, uint16_t>> places;
  for (const auto& listener : listeners) places.emplace(listener.family, listener.port);
  OpenSockets sockets;
  for (const auto& [family, port] : places) {
    if (!(family == AF_UNIX ? add_unix(channel.get(), sockets)
                            : add_tcp(channel.get(), family, port, sockets))) {
      return std::nullopt;
    }
  }
  return sockets;
}

}  // namespace kume::lending
