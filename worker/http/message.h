#pragma once

#include <sys/socket.h>

#include <memory>
#include <string>
#include <string_view>

namespace kume::http {

struct Request {
  std::string method;
  std::string path;  // as sent, without the query
  std::string authorization;
  std::string forwarded_for;  // every X-Forwarded-For field, joined by commas
  std::string body;
  bool keep_alive = false;
  bool http_1_0 = false;
};

struct Response {
  int status = 200;
  std::string_view json;
  std::string_view fields;  // further header lines, each ending in CRLF
};

// Appends the answer to `request`, as it goes on the wire.
void serialize(const Response& response, const Request& request, bool close, std::string& out);

// `{"hata":"CODE"}`. The code needs no escaping.
std::string failure_json(std::string_view code);

class Connection;

// The way back to a client. Each request is answered exactly once, at once or later through a copy, and on
// the loop's thread. It may outlive its connection.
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
