#include "os/unix_socket.h"

#include <poll.h>
#include <sys/stat.h>

#include <cstring>

#include "common/address.h"

namespace kume::os {
namespace {

constexpr int kStream = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

struct alignas(cmsghdr) ControlBuffer {
  char bytes[CMSG_SPACE(kMaxMessageFds * sizeof(int)) + CMSG_SPACE(sizeof(ucred))];
};

}  // namespace

Result<Fd> connect_unix(const std::string& path) {
  const SocketAddress address = KUME_TRY(socket_address({.path = path}));
  Fd socket(::socket(AF_UNIX, kStream, 0));
  if (!socket || ::connect(socket.get(), address.get(), address.size) != 0) {
    return errno_error("cannot connect to {}", path);
  }
  return socket;
}

Result<Fd> listen_unix(const std::string& path) {
  const SocketAddress address = KUME_TRY(socket_address({.path = path}));
  Fd socket(::socket(AF_UNIX, kStream, 0));
  ::unlink(path.c_str());
  if (!socket || ::bind(socket.get(), address.get(), address.size) != 0 || ::chmod(path.c_str(), 0600) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return errno_error("cannot listen on {}", path);
  }
  return socket;
}

Result<std::pair<Fd, Fd>> stream_pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, kStream, 0, ends) != 0) return errno_error("cannot create a socket pair");
  return std::pair{Fd(ends[0]), Fd(ends[1])};
}

ucred peer_credentials(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const int> fds) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  ControlBuffer control{};
  if (!fds.empty()) {
    message.msg_control = control.bytes;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

Received receive_with_fds(int socket, std::span<char> buffer, int flags) {
  iovec data{buffer.data(), buffer.size()};
  ControlBuffer control;
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.bytes, .msg_controllen = sizeof control};
  Received received{.size = ::recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC | MSG_DONTWAIT)};
  if (received.size < 0) return received;
  received.truncated = (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0;
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr; header = CMSG_NXTHDR(&message, header)) {
    if (header->cmsg_type == SCM_CREDENTIALS) {
      std::memcpy(&received.sender.emplace(), CMSG_DATA(header), sizeof(ucred));
    } else if (header->cmsg_type == SCM_RIGHTS) {
      const auto* first = reinterpret_cast<const int*>(CMSG_DATA(header));
      for (const int fd : std::span(first, (header->cmsg_len - CMSG_LEN(0)) / sizeof(int))) {
        received.fds.emplace_back(fd);
      }
    }
  }
  return received;
}

bool wait_for(int fd, short events, int timeout_ms) {
  pollfd wanted{.fd = fd, .events = events};
  return ::poll(&wanted, 1, timeout_ms) > 0;
}

}  // namespace kume::os
