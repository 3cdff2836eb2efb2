#pragma once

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
  bool is_probe = false;  // one of the supervisor's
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

}  // namespace kume::http
