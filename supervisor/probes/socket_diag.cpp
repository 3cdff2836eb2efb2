#include "probes/socket_diag.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <cstring>

#include "common/address.h"

namespace kume::probes {
namespace {

// Gives the start of the answer; what the kernel leaves out is zero.
template <class Answer, class Question>
Result<Answer> ask(int netlink, const Question& question) {
  const struct {
    nlmsghdr header;
    Question body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
            question};
  struct {
    nlmsghdr header;
    union {
      Answer body;
      nlmsgerr failure;
    };
  } reply{};
  // The kernel answers before `send` returns.
  if (::send(netlink, &request, sizeof request, 0) >= 0 &&
      ::recv(netlink, &reply, sizeof reply, MSG_DONTWAIT) >= 0) {
    if (reply.header.nlmsg_type != NLMSG_ERROR) return reply.body;
    errno = -reply.failure.error;
  }
  return errno_error("cannot ask the kernel about a socket");
}

Result<FarEnd> unix_far_end(int netlink, int socket) {
  struct Answer {
    unix_diag_msg message;
    rtattr attribute;
    uint32_t peer;
  };
  struct stat status{};
  ::fstat(socket, &status);
  const unix_diag_req question{.sdiag_family = AF_UNIX,
                               .udiag_ino = static_cast<uint32_t>(status.st_ino),
                               .udiag_show = UDIAG_SHOW_PEER,
                               .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  const Answer answer = KUME_TRY(ask<Answer>(netlink, question));
  return FarEnd{.inode = answer.attribute.rta_type == UNIX_DIAG_PEER ? answer.peer : 0};
}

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

Result<SocketDiag> SocketDiag::open() {
  SocketDiag diag;
  diag.netlink_.reset(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!diag.netlink_) return errno_error("cannot open a netlink socket");
  return diag;
}

Result<FarEnd> SocketDiag::far_end(int socket) const {
  SocketAddress near{.size = sizeof(sockaddr_storage)};
  SocketAddress far = near;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&near.storage), &near.size) != 0 ||
      ::getpeername(socket, reinterpret_cast<sockaddr*>(&far.storage), &far.size) != 0) {
    return FarEnd{};  // not connected yet
  }
  if (near.family() == AF_UNIX) return unix_far_end(netlink_.get(), socket);

  inet_diag_req_v2 question{.sdiag_family = static_cast<uint8_t>(near.family()),
                            .sdiag_protocol = IPPROTO_TCP,
                            .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  copy_endpoint(far.storage, question.id.idiag_sport, question.id.idiag_src);
  copy_endpoint(near.storage, question.id.idiag_dport, question.id.idiag_dst);
  const inet_diag_msg answer = KUME_TRY(ask<inet_diag_msg>(netlink_.get(), question));
  // Where the connection has no socket at that end, the kernel describes the listener, which all hold.
  if (answer.idiag_state == TCP_LISTEN) return FarEnd{.deferred = true};
  return FarEnd{.inode = answer.idiag_inode, .deferred = answer.idiag_state == TCP_SYN_RECV};
}

}  // namespace kume::probes
