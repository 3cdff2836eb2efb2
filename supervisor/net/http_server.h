#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "common/address.h"
#include "common/fd.h"
#include "net/exchange.h"
#include "net/tls.h"

namespace kume::net {

// Gives each connection a thread, so that a stalled client holds up nobody. At the limit, the connection
// that has been quiet longest makes room.
class HttpServer {
 public:
  struct Service {
    std::function<void(Exchange&)> handle;
    std::shared_ptr<const Tls> tls;
  };

  // A Unix path is made with mode 0600, in place of a dead socket.
  static Result<std::unique_ptr<HttpServer>> open(const Address& address, Service service);
  // Closes the listener and hangs up, without waiting for the handlers that are still running.
  ~HttpServer();

  // For new connections.
  void replace(Service service);
  // Closes the current connections.
  void hang_up();
  // Listens at the address again, as is needed once its Unix path has been deleted. Connections stay open.
  Result<> rebind();

 private:
  struct Shared;
  HttpServer(Address address, Fd listener, Fd wake, Service service);
  void accept_all();

  Address address_;
  Fd listener_;
  Fd wake_;  // an eventfd that interrupts the acceptor's poll
  std::atomic<bool> stopping_ = false;
  std::shared_ptr<Shared> shared_;
  std::thread acceptor_;
};

}  // namespace kume::net
