#pragma once

#include <sys/socket.h>

#include <memory>

#include "http/message.h"

namespace kume::http {

class Connection;

// Sends the response to one request. Each request is answered exactly once, at once or later through a copy,
// and on the loop's thread. It may outlive its connection.
class Reply {
 public:
  void send(const Response& response) const;
  void fail(int status, std::string_view code, std::string_view fields = {}) const {
    send({status, failure_json(code), fields});
  }
  // The client has closed the connection, or at least its own half: TCP does not say which.
  bool client_gone() const;
  const sockaddr_storage& client_address() const { return link_->address; }

 private:
  friend class Connection;
  struct Link {
    Connection* connection;
    sockaddr_storage address;
  };
  Reply(Connection& connection, const sockaddr_storage& address)
      : link_(std::make_shared<Link>(Link{&connection, address})) {}

  std::shared_ptr<Link> link_;
};

}  // namespace kume::http
