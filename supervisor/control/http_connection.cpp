#include "control/http_connection.h"

#include <Poco/Net/HTTPServerParams.h>
#include <Poco/Net/HTTPServerRequestImpl.h>
#include <Poco/Net/HTTPServerResponseImpl.h>
#include <Poco/Net/HTTPServerSession.h>
#include <Poco/Net/NetException.h>
#include <Poco/Net/StreamSocketImpl.h>
#include <Poco/URI.h>
#include <poll.h>

#include <istream>

namespace kume::control {
namespace {

using namespace Poco::Net;

constexpr int kPatienceSeconds = 10;  // for each read and write, and between requests
constexpr int kMaxBody = 64 * 1024;

class BorrowedSocket final : public StreamSocketImpl {
 public:
  explicit BorrowedSocket(int fd) : StreamSocketImpl(fd) {}
  ~BorrowedSocket() override { reset(); }
  void close() override { reset(); }
};

class PocoExchange final : public Exchange {
 public:
  PocoExchange(int fd, HTTPServerRequestImpl& request, const HttpHooks& hooks)
      : request_(request), response_(request.response()), hooks_(hooks) {
    socket = fd;
    method = request.getMethod() == "HEAD" ? "GET" : request.getMethod();
    response_.setKeepAlive(false);
    response_.set("Cache-Control", "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    response_.set("Cross-Origin-Resource-Policy", "same-origin");
  }

  // Takes in the target and the body, or refuses them.
  bool read() {
    const Poco::URI uri(request_.getURI());
    path = uri.getPath();
    for (auto& parameter : uri.getQueryParameters()) parameters.insert(std::move(parameter));
    if (request_.has("Transfer-Encoding")) return refuse(411, "send the body with a Content-Length"), false;
    const auto length = request_.hasContentLength() ? request_.getContentLength64() : 0;
    if (length < 0 || length > kMaxBody) return refuse(413, "the body is over the limit of 64 KiB"), false;
    if (request_.getExpectContinue()) response_.sendContinue();
    body.resize(length);
    if (length > 0 && !request_.stream().read(body.data(), length)) return false;
    response_.setKeepAlive(request_.getKeepAlive());
    return true;
  }

  std::optional<std::string> header(const std::string& name) const override {
    if (!request_.has(name)) return std::nullopt;
    return request_.get(name);
  }
  void set_header(const std::string& name, const std::string& value) override { response_.set(name, value); }

  void answer(int status, const char* type, std::string_view content) override {
    response_.setStatusAndReason(static_cast<HTTPResponse::HTTPStatus>(status));
    response_.setContentType(type);
    response_.setContentLength64(content.size());
    // Poco's streams would make a system call of every 4 KB.
    response_.send().flush();
    while (!content.empty() && request_.getMethod() != "HEAD") {
      const int sent = request_.socket().sendBytes(content.data(), content.size());
      if (sent <= 0) throw ConnectionResetException();
      content.remove_prefix(sent);
    }
  }

  void begin(const char* type) override {
    request_.socket().setSendTimeout(0);
    response_.setKeepAlive(false);
    response_.setContentType(type);
    response_.setChunkedTransferEncoding(request_.getVersion() == HTTPMessage::HTTP_1_1);
    stream_ = &response_.send().flush();
  }
  bool write(std::string_view content) override {
    return request_.getMethod() != "HEAD" && stream_->write(content.data(), content.size()).flush();
  }

  // Over TCP, a client that has left looks like one that has only finished sending.
  bool client_gone() const override {
    const bool local = request_.serverAddress().family() == SocketAddress::UNIX_LOCAL;
    pollfd state{.fd = socket, .events = static_cast<short>(local ? 0 : POLLRDHUP)};
    return ::poll(&state, 1, 0) > 0;
  }
  void favour() override { hooks_.mark(true); }

 private:
  HTTPServerRequestImpl& request_;
  HTTPServerResponse& response_;
  const HttpHooks& hooks_;
  std::ostream* stream_ = nullptr;
};

// False if the connection can take no further request.
bool serve_one(int socket, HTTPServerSession& session, HTTPServerParams* settings, const HttpHooks& hooks) {
  HTTPServerResponseImpl response(session);
  response.setVersion(HTTPMessage::HTTP_1_1);
  HTTPServerRequestImpl request(response, session, settings);
  PocoExchange exchange(socket, request, hooks);
  if (exchange.read()) hooks.handle(exchange);
  hooks.mark(false);
  return response.getKeepAlive();
}

void serve_all(int socket, const StreamSocket& stream, const HttpHooks& hooks) {
  HTTPServerParams::Ptr settings = new HTTPServerParams;
  settings->setTimeout({kPatienceSeconds, 0});
  settings->setKeepAliveTimeout({kPatienceSeconds, 0});
  HTTPServerSession session(stream, settings);
  session.setKeepAlive(true);
  session.socket().setSendTimeout({kPatienceSeconds, 0});
  try {
    while (session.hasMoreRequests() && serve_one(socket, session, settings, hooks)) continue;
    return;
  } catch (const MessageException&) {       // NOLINT(bugprone-empty-catch): answered below
  } catch (const Poco::SyntaxException&) {  // NOLINT(bugprone-empty-catch)
  }
  constexpr std::string_view kRefusal =
      "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
  session.socket().sendBytes(kRefusal.data(), kRefusal.size());
}

}  // namespace

void serve_http(int socket, const Tls* tls, const HttpHooks& hooks) {
  try {
    const StreamSocket plain(new BorrowedSocket(socket));
    serve_all(socket, tls != nullptr ? tls->wrap(plain) : plain, hooks);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken connection concerns it alone
  }
}

}  // namespace kume::control
