#include "http/listeners.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "common/activation.h"

namespace kume::http {
namespace {

Fd stream_socket(int family) { return Fd(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

void enable(const Fd& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

// A Unix socket's file outlives its process, and would make the next bind fail.
void remove_if_stale(const std::string& path, const SocketAddress& raw) {
  struct stat file{};
  if (::lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const Fd probe = stream_socket(AF_UNIX);
  if (::connect(probe.get(), raw.get(), raw.size) != 0 && errno == ECONNREFUSED) ::unlink(path.c_str());
}

Result<Fd> listen_at(const Address& address) {
  const SocketAddress raw = KUME_TRY(socket_address(address));
  if (address.is_unix()) remove_if_stale(address.path, raw);
  Fd socket = stream_socket(raw.family());
  if (socket) enable(socket, SOL_SOCKET, SO_REUSEADDR);
  if (!socket || ::bind(socket.get(), raw.get(), raw.size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    return errno_error("cannot listen on {}", address.text());
  }
  return socket;
}

}  // namespace

Result<Listeners> open_listeners(const Address& address) {
  Listeners listeners;
  listeners.sockets = KUME_TRY(take_activated_listeners());
  listeners.shared = !listeners.sockets.empty();
  if (!listeners.shared) listeners.sockets.push_back(KUME_TRY(listen_at(address)));
  for (const Fd& socket : listeners.sockets) enable(socket, IPPROTO_TCP, TCP_NODELAY);  // accept inherits it
  return listeners;
}

}  // namespace kume::http
