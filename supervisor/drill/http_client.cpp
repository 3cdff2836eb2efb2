#include "drill/http_client.h"

#include <poll.h>
#include <sys/socket.h>

#include "control/http_reader.h"
#include "os/unix_socket.h"

namespace kume::drill {
namespace {

using control::HttpReader;

constexpr int kConnectSeconds = 30;
constexpr int kSliceMs = 100;

Result<Fd> connect_to(const Address& address) {
  const SocketAddress place = KUME_TRY(socket_address(address));
  Fd socket(::socket(place.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (socket) control::set_timeout(socket.get(), SO_SNDTIMEO, kConnectSeconds);
  if (!socket || connect(socket.get(), place.get(), place.size) < 0) return errno_error("cannot connect");
  return socket;
}

class TimedTransport final : public control::PlainTransport {
 public:
  TimedTransport(int socket, const std::atomic<TimePoint>& give_up)
      : PlainTransport(socket), give_up_(give_up) {}

  ssize_t read(std::span<char> buffer) override {
    while (Clock::now() <= give_up_.load()) {
      if (os::wait_for(socket_, POLLIN, kSliceMs)) return PlainTransport::read(buffer);
    }
    errno = EAGAIN;
    return -1;
  }

 private:
  const std::atomic<TimePoint>& give_up_;
};

// Reads one response after any interim ones, and drops its body.
Result<control::HttpHead> read_response(control::Transport& transport) {
  HttpReader reader(transport, HttpReader::Side::responses);
  control::HttpHead head;
  while (head.status < 200) head = KUME_TRY(reader.head());
  while (!KUME_TRY(reader.part()).empty()) continue;
  if (reader.has_surplus()) return Error{"", EBADMSG};
  return head;
}

Attempt failed(const Error& failure) {
  if (failure.code == EAGAIN) return {Fate::timed_out, "no answer in time"};
  if (failure.code == EBADMSG) return {Fate::malformed, "the answer is not valid HTTP"};
  return {Fate::cut, failure.message};
}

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
  TimedTransport transport(socket_.get(), give_up);
  if (!transport.write(request_)) return {Fate::cut, errno_error("cannot send").message};
  const auto response = read_response(transport);
  if (!response) return failed(response.error());
  if (response->status >= 500) return {Fate::server_error, fmt::format("status {}", response->status)};
  if (!keep_alive_ || !response->keep_alive) socket_.reset();
  return {};
}

}  // namespace kume::drill
