#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "common/address.h"
#include "common/fd.h"
#include "control/exchange.h"
#include "control/tls.h"

namespace kume::control {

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
  void hang_up();

 private:
  struct Shared;
  HttpServer(Address address, Fd listener, Fd stop, Service service);
  void accept_all();

  Address address_;
  Fd listener_;
  Fd stop_;
  std::shared_ptr<Shared> shared_;
  std::thread acceptor_;
};

}  // namespace kume::control
