#include "os/sock_diag.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/stat.h>

namespace kume::os {
namespace {

Error cannot_ask() { return errno_error("cannot ask the kernel about a socket"); }

void describe(nlmsghdr* message, int wanted, const SockDiag::Visit& visit) {
  auto* start = static_cast<char*>(NLMSG_DATA(message));
  const size_t size = *start == AF_UNIX ? sizeof(unix_diag_msg) : sizeof(inet_diag_msg);
  int left = static_cast<int>(NLMSG_PAYLOAD(message, size));
  std::string_view found;
  for (auto* item = reinterpret_cast<rtattr*>(start + size); RTA_OK(item, left);
       item = RTA_NEXT(item, left)) {
    if (item->rta_type == wanted) found = {static_cast<const char*>(RTA_DATA(item)), RTA_PAYLOAD(item)};
  }
  visit({start, size}, found);
}

}  // namespace

Result<SockDiag> SockDiag::open() {
  SockDiag diag;
  diag.netlink_.reset(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!diag.netlink_) return errno_error("cannot open a netlink socket");
  return diag;
}

Result<> SockDiag::exchange(std::string_view request, Scope scope, int wanted, const Visit& visit) const {
  const nlmsghdr header{
      .nlmsg_len = static_cast<uint32_t>(sizeof header + request.size()),
      .nlmsg_type = SOCK_DIAG_BY_FAMILY,
      .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | (scope == Scope::all ? NLM_F_DUMP : 0))};
  const std::string question =
      std::string(reinterpret_cast<const char*>(&header), sizeof header).append(request);
  if (::send(netlink_.get(), question.data(), question.size(), 0) < 0) return cannot_ask();

  // The kernel queues each reply during the preceding send or recv, so this never has to wait.
  for (nlmsghdr buffer[32768 / sizeof(nlmsghdr)];;) {
    ssize_t size = ::recv(netlink_.get(), buffer, sizeof buffer, MSG_DONTWAIT);
    if (size <= 0) return cannot_ask();
    for (nlmsghdr* message = buffer; NLMSG_OK(message, size); message = NLMSG_NEXT(message, size)) {
      if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
        errno = -decode<int>({static_cast<const char*>(NLMSG_DATA(message)), sizeof(int)});
        return errno == 0 ? Result<>() : cannot_ask();
      }
      describe(message, wanted, visit);
      if (scope == Scope::one) return {};
    }
  }
}

Result<uint32_t> SockDiag::unix_attribute(int socket, uint32_t show, int wanted) const {
  struct stat status{};
  ::fstat(socket, &status);
  const unix_diag_req request{.sdiag_family = AF_UNIX,
                              .udiag_ino = static_cast<uint32_t>(status.st_ino),
                              .udiag_show = show,
                              .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  uint32_t word = 0;
  const auto take = [&](std::string_view, std::string_view attribute) { word = decode<uint32_t>(attribute); };
  KUME_TRY(ask(request, Scope::one, wanted, take));
  return word;
}

}  // namespace kume::os
