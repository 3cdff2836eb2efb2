#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/address.h"
#include "common/fd.h"
#include "preload/layout.h"

namespace kume::preloader {

// What a worker accepts from until it is ready (see preload/gate.h): a loopback socket for each port that it
// is offered, and an abstract one for each Unix path.
class PrivateListeners {
 public:
  using Listeners = std::span<const preload::ConnectionTable::Listener>;

  PrivateListeners() = default;
  // For adoption: `sockets` are those that `fds` returned in the previous supervisor.
  PrivateListeners(Listeners shared, std::vector<Fd> sockets);
  static Result<PrivateListeners> open(Listeners shared);

  std::vector<int> fds() const;
  // These return -1 and nothing once the private listeners have been closed.
  int fd(size_t offer) const;
  std::optional<SocketAddress> address(size_t offer) const;

  // Makes an empty connection to each, to wake the processes that wait on it.
  void knock() const;

 private:
  std::vector<Fd> sockets_;
  std::vector<size_t> socket_of_offer_;
};

// Makes an empty connection to the address, without waiting.
void knock(const SocketAddress& address);

}  // namespace kume::preloader
