#include "net/http_server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "common/address.h"
#include "common/thread.h"
#include "net/http_connection.h"

namespace kume::net {
namespace {

Result<Fd> listen_on(const std::string& path) {
  const SocketAddress raw = KUME_TRY(socket_address({.path = path}));
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  ::unlink(path.c_str());
  ::fchmod(listener.get(), 0600);  // bind gives the path this mode
  if (!listener || ::bind(listener.get(), raw.get(), raw.size) != 0 || ::listen(listener.get(), 1024) != 0) {
    return errno_error("cannot listen on unix:{}", path);
  }
  return listener;
}

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::open(const std::string& path, Handler handler) {
  Fd wake(::eventfd(0, EFD_CLOEXEC));
  if (!wake) return errno_error("cannot serve unix:{}", path);
  Fd listener = KUME_TRY(listen_on(path));
  std::unique_ptr<HttpServer> server(new HttpServer(path, std::move(listener), std::move(wake)));
  server->replace(std::move(handler));
  // The connections' threads inherit this one's mask.
  server->acceptor_ = KUME_TRY(start_thread(&HttpServer::accept_all, server.get()));
  return server;
}

HttpServer::HttpServer(std::string path, Fd listener, Fd wake)
    : path_(std::move(path)), listener_(std::move(listener)), wake_(std::move(wake)) {}

HttpServer::~HttpServer() {
  ::unlink(path_.c_str());
  stopping_ = true;
  ::eventfd_write(wake_.get(), 1);
  connections_.hang_up();  // the acceptor may be serving a client itself
  if (acceptor_.joinable()) acceptor_.join();
  ::shutdown(listener_.get(), SHUT_RDWR);  // a child being spawned may hold a copy
  connections_.hang_up();
}

void HttpServer::replace(Handler handler) { connections_.serve_with(http_service(std::move(handler))); }

Result<> HttpServer::rebind() {
  const Fd fresh = KUME_TRY(listen_on(path_));
  // The acceptor goes on using the same fd number, so it only has to poll again.
  if (::dup3(fresh.get(), listener_.get(), O_CLOEXEC) < 0)
    return errno_error("cannot listen on unix:{}", path_);
  ::eventfd_write(wake_.get(), 1);
  return {};
}

void HttpServer::accept_all() {
  pollfd waits[] = {{.fd = wake_.get(), .events = POLLIN}, {.fd = listener_.get(), .events = POLLIN}};
  while (!stopping_) {
    if (::poll(waits, 2, -1) < 0) continue;
    if (eventfd_t count = 0; waits[0].revents != 0) {
      ::eventfd_read(wake_.get(), &count);
      continue;
    }
    if (!connections_.accept(listener_.get(), true)) ::poll(waits, 1, 100);
  }
}

}  // namespace kume::net
