#include "drill/http_client.h"

#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <limits>

#include "common/result.h"
#include "os/unix_socket.h"

namespace kume::drill {
namespace {

namespace http = boost::beast::http;

constexpr timeval kConnectTimeout{30, 0};
constexpr int kSliceMs = 100;
constexpr uint32_t kMaxHeadSize = 1 << 20;

Result<Fd> connect_to(const Address& address) {
  const SocketAddress place = KUME_TRY(socket_address(address));
  Fd socket(::socket(place.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket ||
      setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kConnectTimeout, sizeof kConnectTimeout) < 0 ||
      connect(socket.get(), place.get(), place.size) < 0) {
    return errno_error("cannot connect");
  }
  return socket;
}

// Reads one response after any interim ones, and drops its body.
class ResponseReader {
 public:
  ResponseReader() { begin(); }

  // False if the bytes are not HTTP.
  bool take(std::string_view bytes) {
    // The parser would wait for a blank line before it objected.
    if (!parser_->got_some() && !std::string_view("HTTP/").starts_with(bytes.substr(0, 5))) return false;
    pending_ += bytes;
    while (!pending_.empty() && !done()) {
      char sink[16384];
      parser_->get().body() = {.data = sink, .size = sizeof sink};
      boost::beast::error_code failure;
      pending_.erase(0, parser_->put(boost::asio::buffer(pending_), failure));
      if (failure == http::error::need_more) return pending_.size() <= kMaxHeadSize;
      if (failure && failure != http::error::need_buffer) return false;
      if (done() && status() < 200) begin();
    }
    return pending_.empty();
  }

  void take_end() {
    boost::beast::error_code failure;
    if (parser_->is_header_done()) parser_->put_eof(failure);
  }

  bool done() const { return parser_->is_done(); }
  unsigned status() const { return parser_->get().result_int(); }
  bool keep_alive() const { return parser_->keep_alive(); }

 private:
  void begin() {
    parser_.emplace();
    parser_->header_limit(kMaxHeadSize);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());
  }

  std::optional<http::response_parser<http::buffer_body>> parser_;
  std::string pending_;
};

}  // namespace

HttpClient::HttpClient(const Target& target, bool keep_alive)
    : address_(target.address),
      request_(fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: kume-drill\r\n{}\r\n", target.path,
                           address_.is_unix() ? "localhost" : address_.text(),
                           keep_alive ? "" : "Connection: close\r\n")),
      keep_alive_(keep_alive) {}

Attempt HttpClient::get(const std::atomic<TimePoint>& give_up) {
  const TimePoint began = Clock::now();
  Attempt attempt = exchange(give_up);
  if (attempt.fate != Fate::answered) socket_.reset();
  attempt.connected_at = connected_at_;
  attempt.latency = Clock::now() - began;
  return attempt;
}

Attempt HttpClient::exchange(const std::atomic<TimePoint>& give_up) {
  if (!socket_) {
    connected_at_ = Clock::now();
    auto connected = connect_to(address_);
    if (!connected) return {Fate::refused, connected.error().message};
    socket_ = *std::move(connected);
  }
  if (send(socket_.get(), request_.data(), request_.size(), MSG_NOSIGNAL) < 0) {
    return {Fate::cut, errno_error("cannot send").message};
  }
  ResponseReader response;
  while (!response.done()) {
    if (Clock::now() > give_up.load()) return {Fate::timed_out, "no answer in time"};
    if (!os::wait_for(socket_.get(), POLLIN, kSliceMs)) continue;
    char bytes[16384];
    const ssize_t size = recv(socket_.get(), bytes, sizeof bytes, 0);
    if (size < 0) return {Fate::cut, errno_error("cannot receive").message};
    if (size == 0) {
      response.take_end();
      if (!response.done()) return {Fate::cut, "closed before the answer was complete"};
    } else if (!response.take({bytes, static_cast<size_t>(size)})) {
      return {Fate::malformed, "the answer is not valid HTTP"};
    }
  }
  if (response.status() >= 500) return {Fate::server_error, fmt::format("status {}", response.status())};
  if (!keep_alive_ || !response.keep_alive()) socket_.reset();
  return {};
}

}  // namespace kume::drill
