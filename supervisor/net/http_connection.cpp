#include "net/http_connection.h"

#include <poll.h>

#include "common/address.h"
#include "config/text.h"
#include "net/http_reader.h"

namespace kume::net {
namespace {

constexpr int kTimeoutSeconds = 10;  // for each read and write, and between requests
constexpr size_t kMaxTarget = size_t{16} << 10;
constexpr size_t kMaxBody = size_t{64} << 10;

class HttpExchange final : public Exchange {
 public:
  HttpExchange(int fd, Transport& transport, HttpHead head, const HttpHooks& hooks)
      : transport_(transport), head_(std::move(head)), hooks_(hooks) {
    socket = fd;
    method = wants_body() ? head_.method : "GET";
  }

  // Takes in the target and the body, or refuses them.
  bool read(HttpReader& reader) {
    if (head_.target.size() > kMaxTarget) return refuse(400, "the target is over the limit of 16 KiB"), false;
    auto target = parse_target(head_.target);
    if (!target) return refuse(400, "a % in the target must be written %25"), false;
    static_cast<Target&>(*this) = *std::move(target);
    if (header("Transfer-Encoding")) return refuse(411, "send the body with a Content-Length"), false;
    if (head_.content_length > kMaxBody) return refuse(413, "the body is over the limit of 64 KiB"), false;
    if (config::lower(header("Expect").value_or("")) == "100-continue") send("HTTP/1.1 100 Continue\r\n\r\n");
    auto whole = reader.whole_body();
    if (!whole) return false;
    body = *std::move(whole);
    keep_alive_ = head_.keep_alive;
    return true;
  }

  // False if the connection can take no further request.
  bool finish() {
    if (chunked_ && wants_body()) send("0\r\n\r\n");
    return keep_alive_ && !broken_;
  }

  std::optional<std::string> header(const std::string& name) const override { return head_.field(name); }
  void set_header(const std::string& name, const std::string& value) override {
    fields_ += fmt::format("{}: {}\r\n", name, value);
  }

  void answer(int status, const char* type, std::string_view content) override {
    set_header("Content-Length", std::to_string(content.size()));
    send(head_text(status, type).append(wants_body() ? content : ""));
  }

  void begin(const char* type) override {
    set_timeout(socket, SO_SNDTIMEO, 0);
    keep_alive_ = false;
    chunked_ = !head_.http_1_0;
    if (chunked_) set_header("Transfer-Encoding", "chunked");
    send(head_text(200, type));
  }
  bool write(std::string_view content) override {
    if (!wants_body()) return false;
    // An empty chunk would end the answer.
    if (!chunked_ || content.empty()) return send(content);
    return send(fmt::format("{:x}\r\n", content.size()).append(content).append("\r\n"));
  }

  // Over TCP, a client that has left looks like one that has only finished sending.
  bool client_gone() const override {
    const auto address = local_address(socket);
    pollfd state{.fd = socket, .events = static_cast<short>(address && address->is_unix() ? 0 : POLLRDHUP)};
    return ::poll(&state, 1, 0) > 0;
  }
  void prioritize() override { hooks_.on_activity(true); }

 private:
  bool wants_body() const { return head_.method != "HEAD"; }

  std::string head_text(int status, const char* type) const {
    return fmt::format(
        "HTTP/1.1 {} {}\r\nConnection: {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\n"
        "X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\n{}\r\n",
        status, reason_phrase(status), keep_alive_ ? "Keep-Alive" : "Close", type, fields_);
  }

  bool send(std::string_view bytes) {
    broken_ = broken_ || !transport_.write(bytes);
    return !broken_;
  }

  Transport& transport_;
  HttpHead head_;
  const HttpHooks& hooks_;
  std::string fields_;
  bool keep_alive_ = false;
  bool chunked_ = false;
  bool broken_ = false;
};

void serve_all(int socket, Transport& transport, const HttpHooks& hooks) {
  HttpReader reader(transport, HttpReader::Side::requests);
  for (bool open = true; open;) {
    Result<HttpHead> head = reader.head();
    if (!head && head.error().code != EBADMSG) return;
    if (!head)
      return HttpExchange(socket, transport, {}, hooks)
          .refuse(400, "the request is not valid HTTP, or its head is too large");
    HttpExchange exchange(socket, transport, *std::move(head), hooks);
    if (exchange.read(reader)) hooks.handle(exchange);
    open = exchange.finish();
    hooks.on_activity(false);
  }
}

}  // namespace

void serve_http(int socket, const Tls* tls, const HttpHooks& hooks) {
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) set_timeout(socket, option, kTimeoutSeconds);
  try {
    const auto transport = tls != nullptr ? tls->wrap(socket) : std::make_unique<PlainTransport>(socket);
    if (transport) serve_all(socket, *transport, hooks);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed request concerns it alone
  }
}

}  // namespace kume::net
