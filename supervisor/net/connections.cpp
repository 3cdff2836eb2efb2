#include "net/connections.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "common/clock.h"
#include "common/fd.h"
#include "net/transport.h"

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

}  // namespace

// Lives for as long as a connection's thread runs.
struct Connections::Shared : std::enable_shared_from_this<Shared> {
  std::mutex mutex;
  std::shared_ptr<const Service> service;
  std::list<Connection> connections;

  void admit(Fd socket, bool may_serve_inline) {
    std::unique_lock lock(mutex);
    if (connections.size() >= 2 * kMaxConnections) return;  // too many threads are still ending
    if (std::ranges::count(connections, false, &Connection::cut) >= std::ptrdiff_t{kMaxConnections}) {
      std::min_element(connections.begin(), connections.end(), [](const Connection& a, const Connection& b) {
        return std::tie(a.cut, a.priority, a.active) < std::tie(b.cut, b.priority, b.active);
      })->hang_up();
    }
    const auto connection = connections.insert(connections.end(), {std::move(socket)});
    try {
      std::thread(&Shared::serve, shared_from_this(), service, connection).detach();
    } catch (const std::system_error&) {
      // Workers have used up the limit on processes, which is when a command is needed most.
      if (may_serve_inline) {
        const auto with = service;
        lock.unlock();
        return serve(with, connection);
      }
      connections.erase(connection);
    }
  }

  void serve(const std::shared_ptr<const Service>& with, std::list<Connection>::iterator connection) {
    const int socket = connection->socket.get();
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) set_timeout(socket, option, kSilenceSeconds);
    try {
      (*with)(socket, [&](bool priority) {
        const std::lock_guard lock(mutex);
        connection->active = Clock::now();
        connection->priority = priority;
      });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed request concerns it alone
    }
    const std::lock_guard lock(mutex);
    connection->hang_up();  // a child being spawned may hold a copy
    connections.erase(connection);
  }
};

Connections::Connections() : shared_(std::make_shared<Shared>()) {}

void Connections::serve_with(Service service) {
  const std::lock_guard lock(shared_->mutex);
  shared_->service = std::make_shared<const Service>(std::move(service));
}

bool Connections::accept(int listener, bool may_serve_inline) {
  Fd socket(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) return errno == EAGAIN || errno == ECONNABORTED;
  shared_->admit(std::move(socket), may_serve_inline);
  return true;
}

void Connections::hang_up() {
  const std::lock_guard lock(shared_->mutex);
  for (Connection& connection : shared_->connections) connection.hang_up();
}

bool Connections::empty() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->connections.empty();
}

}  // namespace kume::net
