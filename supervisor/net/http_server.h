#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "common/fd.h"
#include "common/result.h"
#include "net/connections.h"
#include "net/exchange.h"

namespace kume::net {

// Serves HTTP on a Unix socket, on threads of its own.
class HttpServer {
 public:
  // The socket is made with mode 0600, in place of whatever is at the path.
  static Result<std::unique_ptr<HttpServer>> open(const std::string& path, Handler handler);
  // Closes the listener and hangs up, without waiting for the handlers that are still running.
  ~HttpServer();

  // For new connections.
  void replace(Handler handler);
  // Listens at the path again, as is needed once that has been deleted. Connections stay open.
  Result<> rebind();

 private:
  HttpServer(std::string path, Fd listener, Fd wake);
  void accept_all();

  std::string path_;
  Fd listener_;
  Fd wake_;  // an eventfd that interrupts the acceptor's poll
  std::atomic<bool> stopping_ = false;
  Connections connections_;
  std::thread acceptor_;
};

}  // namespace kume::net
