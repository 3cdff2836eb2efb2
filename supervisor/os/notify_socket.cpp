#include "os/notify_socket.h"

#include <sys/stat.h>
#include <sys/un.h>

#include "common/address.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::os {
namespace {

bool bind_to_path(const Fd& socket, const std::string& path) {
  const auto address = socket_address({.path = path});
  if (!address) return false;
  const auto bind = [&] { return ::bind(socket.get(), address->get(), address->size) == 0; };
  if (!bind() && !(errno == EADDRINUSE && ::unlink(path.c_str()) == 0 && bind())) return false;
  // A worker may change its user at any time, so the sender is checked for each datagram instead.
  ::chmod(path.c_str(), 0666);
  return true;
}

}  // namespace

Result<NotifySocket> open_notify_socket(const std::string& path) {
  Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0)
    return errno_error("cannot create a notification socket");
  if (!path.empty() && bind_to_path(socket, path)) return NotifySocket{std::move(socket), path};

  // Binding to no name makes the kernel pick an abstract one.
  const sockaddr nameless{.sa_family = AF_UNIX};
  if (::bind(socket.get(), &nameless, sizeof nameless.sa_family) != 0)
    return errno_error("cannot name a notification socket");
  std::string name = abstract_name(socket.get());
  return NotifySocket{std::move(socket), std::move(name)};
}

std::string abstract_name(int socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  address.sun_path[0] = '@';
  return address.sun_path;
}

std::optional<std::string_view> Notification::after(std::string_view start) const {
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('\n', at), text.size());
    if (const auto line = text.substr(at, end - at); line.starts_with(start))
      return line.substr(start.size());
    at = end + 1;
  }
  return std::nullopt;
}

bool Notification::says(std::string_view assignment) const {
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if (text.substr(start, end - start) == assignment) return true;
    start = end + 1;
  }
  return false;
}

bool is_from_worker(const Received& received, pid_t worker, uid_t user) {
  return received.sender && !received.truncated &&
         acts_for(received.sender->pid, received.sender->uid, worker, user);
}

}  // namespace kume::os
