#include "common/notifier.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "common/environment.h"

namespace kume {

using namespace std::chrono_literals;

Notifier::Notifier(EventLoop& loop)
    : address_(environment("NOTIFY_SOCKET")),
      retry_(loop, [this] { flush(); }),
      watchdog_(loop, [this] { feed_watchdog(); }) {
  if (address_.empty() || address_.size() > sizeof(sockaddr_un::sun_path)) return;
  if (address_[0] == '@') address_[0] = '\0';
  socket_.reset(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));

  const uint64_t self = ::getpid();
  const uint64_t period_us = whole_number(environment("WATCHDOG_USEC")).value_or(0);
  if (period_us == 0 || whole_number(environment("WATCHDOG_PID")).value_or(self) != self) return;
  // A quarter of the period, so that a loop held up for a while is still in time.
  feed_interval_ = std::chrono::microseconds(std::clamp<uint64_t>(period_us / 4, 1'000, 60'000'000));
  watchdog_.after(0s);
}

void Notifier::send(std::string_view line) {
  if (!socket_) return;
  if (!unsent_.empty()) unsent_ += '\n';
  unsent_ += line;
  flush();
}

bool Notifier::try_send(std::string_view message, int fd) const {
  if (!socket_) return true;
  sockaddr_un target{.sun_family = AF_UNIX};
  address_.copy(target.sun_path, address_.size());
  iovec part{const_cast<char*>(message.data()), message.size()};
  msghdr header{.msg_name = &target,
                .msg_namelen = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + address_.size()),
                .msg_iov = &part,
                .msg_iovlen = 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof fd)]{};
  if (fd >= 0) {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  return ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

void Notifier::flush() {
  if (!try_send(unsent_)) return retry_.after(10ms);
  unsent_.clear();
  retry_.cancel();
}

void Notifier::feed_watchdog() {
  try_send("WATCHDOG=1");
  watchdog_.after(feed_interval_);
}

}  // namespace kume
