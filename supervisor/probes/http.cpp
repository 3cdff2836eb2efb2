#include "probes/http.h"

#include <Poco/Exception.h>
#include <Poco/Net/HTTPBasicCredentials.h>
#include <Poco/Net/HTTPRequest.h>
#include <Poco/Net/HTTPResponse.h>
#include <Poco/URI.h>
#include <poll.h>

#include <sstream>

namespace kume::probes {
namespace {

using Poco::Net::HTTPRequest;

constexpr size_t kMaxHead = size_t{64} << 10;

// Escapes only what cannot stand in a request line, so that the user's own escapes arrive as typed.
std::string request_path(std::string_view typed) {
  std::string path = typed.starts_with('/') ? "" : "/";
  for (const unsigned char byte : typed.substr(0, typed.find('#'))) {
    path +=
        byte <= ' ' || byte >= 0x7F ? fmt::format("%{:02X}", byte) : std::string(1, static_cast<char>(byte));
  }
  return path;
}

Result<Address> aim_at_url(const std::string& url, HTTPRequest& head) {
  const size_t path = std::min(url.find_first_of("/?#", url.find("://") + 3), url.size());
  const Poco::URI uri(url.substr(0, path));
  if (uri.getScheme() != "http" || uri.getHost().empty())
    return error("the target is not a path or an http:// URL");
  head.setURI(request_path(std::string_view(url).substr(path)));
  head.setHost(uri.getHost(), uri.getPort());
  if (const std::string& login = uri.getUserInfo(); !login.empty()) {
    const size_t colon = std::min(login.find(':'), login.size());
    std::string user;
    std::string password;
    Poco::URI::decode(login.substr(0, colon), user);
    Poco::URI::decode(login.substr(std::min(colon + 1, login.size())), password);
    Poco::Net::HTTPBasicCredentials(user, password).authenticate(head);
  }
  return parse_target(fmt::format("[{}]:{}", uri.getHost(), uri.getPort()));
}

Result<Address> aim_at_listener(const Request& request, HTTPRequest& head) {
  if (request.listeners.empty()) return error("a path needs a listener to be sent to");
  const Address address = request.listeners.front().reachable();
  head.setURI(request_path(request.probe.target));
  head.setHost(address.is_unix() ? "localhost" : address.text());
  return address;
}

Result<int> parse_status(const std::string& head) {
  try {
    std::istringstream line(head.substr(0, head.find('\n') + 1) + "\r\n");
    Poco::Net::HTTPResponse response;
    response.read(line);
    return static_cast<int>(response.getStatus());
  } catch (const Poco::Exception&) {
    return error("the answer is not HTTP");
  }
}

}  // namespace

Result<Target> http_target(const Request& request) try {
  const std::string& target = request.probe.target;
  HTTPRequest head(HTTPRequest::HTTP_GET, "/", HTTPRequest::HTTP_1_1);
  Address address =
      KUME_TRY(target.starts_with('/') ? aim_at_listener(request, head) : aim_at_url(target, head));
  head.set("User-Agent", "kume-probe/" KUME_VERSION);
  head.set("Accept", "*/*");
  head.set("Connection", "close");
  for (const auto& [name, value] : request.probe.headers) {
    if ((name + value).find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      return error("the header {} holds a line break", name);
    }
    head.set(name, value);
  }
  std::ostringstream text;
  head.write(text);
  return Target{std::move(address), text.str()};
} catch (const Poco::Exception&) {
  return error("the target is not a valid URL");
}

Result<int> read_status(int socket, const Waiter& waiter, TimePoint deadline) {
  std::string head;
  for (size_t received = 0; received < kMaxHead;) {
    if (!waiter.wait(socket, POLLIN, deadline)) return Error{"no answer", ETIMEDOUT};
    char block[4096];
    const ssize_t got = ::recv(socket, block, sizeof block, 0);
    if (got < 0) return errno_error("cannot read the answer");
    if (got == 0) return error("the connection was closed without an answer");
    head.append(block, got);
    received += got;
    while (true) {
      if (!std::string_view("HTTP/").starts_with(head.substr(0, 5))) return error("the answer is not HTTP");
      const size_t end = std::min(head.find("\n\r\n"), head.find("\n\n"));
      if (end == std::string::npos) break;
      const int status = KUME_TRY(parse_status(head));
      if (status >= 200 || status == 101) return status;
      head.erase(0, head.find('\n', end + 1) + 1);
    }
  }
  return error("the head of the answer is longer than {} bytes", kMaxHead);
}

void discard_rest(int socket, const Waiter& waiter) {
  const TimePoint deadline = Clock::now() + std::chrono::seconds(1);
  char block[16384];
  for (int count = 0; count < 256 && waiter.wait(socket, POLLIN, deadline); ++count) {
    if (::recv(socket, block, sizeof block, 0) <= 0) return;
  }
}

}  // namespace kume::probes
