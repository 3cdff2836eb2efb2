#include "net/http_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "common/clock.h"
#include "common/thread.h"
#include "net/http_connection.h"

namespace kume::net {
namespace {

constexpr size_t kMaxConnections = 256;

struct Connection {
  Fd socket;
  TimePoint active = Clock::now();
  bool priority = false;
  bool cut = false;

  void hang_up() {
    ::shutdown(socket.get(), SHUT_RDWR);
    cut = true;
  }
};

void remove_dead_socket(const std::string& path, const SocketAddress& raw) {
  struct stat file{};
  if (::lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const Fd probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(probe.get(), raw.get(), raw.size) != 0 && errno == ECONNREFUSED) ::unlink(path.c_str());
}

Result<Fd> listen_on(const Address& address) {
  const SocketAddress raw = KUME_TRY(socket_address(address));
  Fd listener(::socket(raw.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (address.is_unix()) {
    remove_dead_socket(address.path, raw);
    ::fchmod(listener.get(), 0600);  // bind gives the path this mode
  } else {
    const int on = 1;
    ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  if (!listener || ::bind(listener.get(), raw.get(), raw.size) != 0 || ::listen(listener.get(), 1024) != 0) {
    return errno_error("cannot listen on {}", address.text());
  }
  return listener;
}

}  // namespace

// Outlives the server for as long as a connection's thread runs.
struct HttpServer::Shared : std::enable_shared_from_this<Shared> {
  std::mutex mutex;
  std::shared_ptr<const Service> service;
  std::list<Connection> connections;

  void admit(Fd socket, bool serve_inline_if_needed) {
    std::unique_lock lock(mutex);
    if (connections.size() >= 2 * kMaxConnections) return;  // too many threads are still ending
    if (std::count_if(connections.begin(), connections.end(),
                      [](const Connection& each) { return !each.cut; }) >= std::ptrdiff_t{kMaxConnections}) {
      std::min_element(connections.begin(), connections.end(), [](const Connection& a, const Connection& b) {
        return std::tie(a.cut, a.priority, a.active) < std::tie(b.cut, b.priority, b.active);
      })->hang_up();
    }
    const auto connection = connections.insert(connections.end(), {std::move(socket)});
    try {
      std::thread(&Shared::serve, shared_from_this(), service, connection).detach();
    } catch (const std::system_error&) {
      // Workers have used up the limit on processes, which is when a command is needed most.
      if (serve_inline_if_needed) {
        const auto with = service;
        lock.unlock();
        return serve(with, connection);
      }
      connections.erase(connection);
    }
  }

  void serve(const std::shared_ptr<const Service>& with, std::list<Connection>::iterator connection) {
    const auto on_activity = [&](bool priority) {
      const std::lock_guard lock(mutex);
      connection->active = Clock::now();
      connection->priority = priority;
    };
    serve_http(connection->socket.get(), with->tls.get(), {with->handle, on_activity});
    const std::lock_guard lock(mutex);
    connection->hang_up();  // a child being spawned may hold a copy
    connections.erase(connection);
  }
};

Result<std::unique_ptr<HttpServer>> HttpServer::open(const Address& address, Service service) {
  Fd wake(::eventfd(0, EFD_CLOEXEC));
  if (!wake) return errno_error("cannot serve {}", address.text());
  Fd listener = KUME_TRY(listen_on(address));
  std::unique_ptr<HttpServer> server(
      new HttpServer(address, std::move(listener), std::move(wake), std::move(service)));
  // The connections' threads inherit this one's mask.
  server->acceptor_ = KUME_TRY(start_thread(&HttpServer::accept_all, server.get()));
  return server;
}

HttpServer::HttpServer(Address address, Fd listener, Fd wake, Service service)
    : address_(std::move(address)),
      listener_(std::move(listener)),
      wake_(std::move(wake)),
      shared_(std::make_shared<Shared>()) {
  replace(std::move(service));
}

HttpServer::~HttpServer() {
  if (address_.is_unix()) ::unlink(address_.path.c_str());
  stopping_ = true;
  ::eventfd_write(wake_.get(), 1);
  hang_up();  // the acceptor may be serving a client itself
  if (acceptor_.joinable()) acceptor_.join();
  ::shutdown(listener_.get(), SHUT_RDWR);  // frees the port even if a child being spawned holds a copy
  hang_up();
}

void HttpServer::replace(Service service) {
  const std::lock_guard lock(shared_->mutex);
  shared_->service = std::make_shared<const Service>(std::move(service));
}

void HttpServer::hang_up() {
  const std::lock_guard lock(shared_->mutex);
  for (Connection& connection : shared_->connections) connection.hang_up();
}

Result<> HttpServer::rebind() {
  const Fd fresh = KUME_TRY(listen_on(address_));
  // The acceptor goes on using the same fd number, so it only has to poll again.
  if (::dup3(fresh.get(), listener_.get(), O_CLOEXEC) < 0)
    return errno_error("cannot listen on {}", address_.text());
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
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) {
      shared_->admit(std::move(socket), address_.is_unix());
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      ::poll(waits, 1, 100);  // out of descriptors or memory: do not spin
    }
  }
}

}  // namespace kume::net
