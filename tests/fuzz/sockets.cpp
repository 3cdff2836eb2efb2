// What arrives on the supervisor's own sockets, from the keeper and from workers.
#include <sys/stat.h>

#include <algorithm>

#include "config/text.h"
#include "keeper/channel.h"
#include "os/notify_socket.h"
#include "os/unix_socket.h"
#include "preloader/session.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

constexpr size_t kLongestStream = 16384;  // a socket holds this much unread

// Passes the bytes through one channel in pieces, and gives what a second makes of the messages.
std::string relay(std::string_view bytes, size_t piece) {
  auto [near, far] = *os::stream_pair();
  keeper::Channel channel(std::move(far));
  for (size_t at = 0; at < bytes.size() && !channel.is_broken(); at += piece) {
    os::send_with_fds(near.get(), bytes.substr(at, piece), {});
    while (const auto message = channel.receive()) channel.send(message->type, message->key, message->value);
  }
  channel.flush();
  std::string echo(kLongestStream, '\0');
  echo.resize(std::max<ssize_t>(os::receive_with_fds(near.get(), echo).size, 0));
  return echo;
}

ino_t inode_of(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status.st_ino;
}

}  // namespace

void channel(std::string_view input) {
  input = input.substr(0, kLongestStream);
  const std::string echo = relay(input, input.size());
  require(relay(echo, echo.size()) == echo, "messages are written as they were read");
  require(relay(input, 1 + input.size() / 32) == echo, "a stream reads the same however it is cut");
}

void notifications(std::string_view input) {
  int ends[2];
  const int on = 1;
  require(::socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0, "there are sockets");
  const Fd worker(ends[0]);
  const Fd notify(ends[1]);
  ::setsockopt(notify.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  const auto [replies, reply_end] = *os::stream_pair();
  const preloader::Offer offers[] = {{worker.get(), {.address = {.path = "/offered"}}}};
  const auto session = *preloader::Session::create(offers);

  const int attached[] = {reply_end.get()};
  os::send_with_fds(worker.get(), input, attached);
  int heard = 0;
  char buffer[4096];
  if (const os::Received received = os::receive_with_fds(notify.get(), buffer);
      os::is_from_worker(received, ::getpid(), ::getuid())) {
    const os::Notification notification{{buffer, static_cast<size_t>(received.size)}};
    ++heard;
    require(notification.text == input, "a notification is never cut short");
    const auto lines = config::split(input, '\n');
    require(notification.says("READY=1") == (std::ranges::count(lines, "READY=1") > 0), "whole lines count");
    session->answer(notification.text, received.fds, offers);
  }
  require(heard == (input.size() <= 4096 ? 1 : 0), "a notification within the limit is heard once");

  char reply[8];
  for (const Fd& lent : os::receive_with_fds(replies.get(), reply).fds) {
    const int due = input.starts_with("KUME_BORROW ") ? offers[0].fd : session->fd();
    require(inode_of(lent.get()) == inode_of(due), "nothing is lent but what is on offer");
  }
}

}  // namespace kume::fuzz
