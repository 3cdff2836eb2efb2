#include "http/server.h"

#include "http/connection.h"

namespace kume::http {

Server::Server(EventLoop& loop, Peers& peers, AnswerMeter& meter, Listeners listeners, Timeouts timeouts,
               Handler handler)
    : loop_(loop),
      peers_(peers),
      meter_(meter),
      timeouts_(timeouts),
      handler_(std::move(handler)),
      acceptor_(loop, peers, std::move(listeners),
                [this](Accepted client) { add(std::move(client.socket), client.address).serve(); }) {}

Server::~Server() = default;

void Server::drain() {
  if (std::exchange(draining_, true)) return;
  for (const auto& [connection, owner] : connections_) connection->shorten_idle_wait();
  acceptor_.close();
}

Connection& Server::add(Fd socket, const sockaddr_storage& address) {
  auto owner = std::make_unique<Connection>(*this, std::move(socket), address);
  Connection& connection = *owner;
  connections_.emplace(&connection, std::move(owner));
  publish(peers_.self().connections, connections_.size());
  return connection;
}

void Server::count_answer(const Request& request, int status, TimePoint asked_at) {
  publish(peers_.self().requests, ++answered_);
  if (!request.is_probe) meter_.count(status, asked_at);
}

void Server::remove(Connection& connection) {
  connections_.erase(&connection);
  publish(peers_.self().connections, connections_.size());
}

}  // namespace kume::http
