#include "net/http_connection.h"

#include "net/http_reader.h"

namespace kume::net {
namespace {

class HttpExchange final : public Exchange {
 public:
  HttpExchange(int fd, Transport& transport, HttpHead head) : transport_(transport), head_(std::move(head)) {
    socket = fd;
    method = wants_body() ? head_.method : "GET";
  }

  // Takes in the target and the body, or refuses them.
  bool read(HttpReader& reader) {
    if (!take_head(head_.target, head_.content_length.value_or(0))) return false;
    if (expects_continue()) send("HTTP/1.1 100 Continue\r\n\r\n");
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

 private:
  bool wants_body() const { return head_.method != "HEAD"; }

  std::string head_text(int status, const char* type) {
    set_common_headers(type);
    return fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n{}\r\n", status, reason_phrase(status),
                       keep_alive_ ? "Keep-Alive" : "Close", fields_);
  }

  bool send(std::string_view bytes) {
    broken_ = broken_ || !transport_.write(bytes);
    return !broken_;
  }

  Transport& transport_;
  HttpHead head_;
  std::string fields_;
  bool keep_alive_ = false;
  bool chunked_ = false;
  bool broken_ = false;
};

}  // namespace

Connections::Service http_service(Handler handler) {
  return [handler = std::move(handler)](int socket, const Connections::OnActivity& on_activity) {
    PlainTransport transport(socket);
    HttpReader reader(transport, HttpReader::Side::requests);
    for (bool open = true; open;) {
      Result<HttpHead> head = reader.head();
      if (!head && head.error().code != EBADMSG) return;
      if (!head) return HttpExchange(socket, transport, {}).refuse(400, kNotHttp);
      HttpExchange exchange(socket, transport, *std::move(head));
      exchange.prioritize = [&] { on_activity(true); };
      if (exchange.read(reader)) handler(exchange);
      open = exchange.finish();
      on_activity(false);
    }
  };
}

}  // namespace kume::net
