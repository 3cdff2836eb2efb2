#include "preloader/private_listeners.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <tuple>

#include "probes/dial.h"

namespace kume::preloader {
namespace {

// Offers with one port share a socket, since a program may bind once for all of them.
std::vector<size_t> assign_sockets(PrivateListeners::Listeners shared) {
  std::vector<size_t> assigned;
  size_t count = 0;
  for (const auto& listener : shared) {
    const size_t first =
        std::ranges::find(shared, listener.port, &preload::ConnectionTable::Listener::port) - shared.begin();
    assigned.push_back(listener.port != 0 && first < assigned.size() ? assigned[first] : count++);
  }
  return assigned;
}

Result<Fd> open_socket(bool tcp) {
  SocketAddress address = KUME_TRY(socket_address({.host = "127.0.0.1"}));
  if (!tcp) address = {{AF_UNIX}, sizeof(sa_family_t)};  // the kernel picks the name
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (tcp) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!socket || ::bind(socket.get(), address.get(), address.size) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    return errno_error("cannot open a worker's private listener");
  return socket;
}

}  // namespace

PrivateListeners::PrivateListeners(Listeners shared, std::vector<Fd> sockets)
    : sockets_(std::move(sockets)), socket_of_offer_(assign_sockets(shared)) {}

Result<PrivateListeners> PrivateListeners::open(Listeners shared) {
  PrivateListeners made(shared, {});
  for (size_t offer = 0; offer < shared.size(); ++offer) {
    if (made.fd(offer) < 0) made.sockets_.push_back(KUME_TRY(open_socket(shared[offer].port != 0)));
  }
  return made;
}

std::vector<int> PrivateListeners::fds() const {
  std::vector<int> list;
  list.reserve(sockets_.size());
  for (const Fd& socket : sockets_) list.push_back(socket.get());
  return list;
}

int PrivateListeners::fd(size_t offer) const {
  const bool known = offer < socket_of_offer_.size() && socket_of_offer_[offer] < sockets_.size();
  return known ? sockets_[socket_of_offer_[offer]].get() : -1;
}

std::optional<SocketAddress> PrivateListeners::address(size_t offer) const {
  SocketAddress own{.size = sizeof own.storage};
  if (::getsockname(fd(offer), reinterpret_cast<sockaddr*>(&own.storage), &own.size) != 0)
    return std::nullopt;
  return own;
}

void PrivateListeners::knock() const {
  for (size_t offer = 0; offer < socket_of_offer_.size(); ++offer) {
    if (const auto own = address(offer)) preloader::knock(*own);
  }
}

// On loopback the handshake is over by the time `connect` returns.
void knock(const SocketAddress& address) {
  std::ignore = probes::start_connecting(address, probes::Caller::knock);
}

}  // namespace kume::preloader
