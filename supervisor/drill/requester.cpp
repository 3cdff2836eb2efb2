#include "drill/requester.h"

namespace kume::drill {
namespace {

constexpr int kConnectSeconds = 30;

// Sends the request, and discards the response's body.
Result<net::HttpHead> fetch(net::HttpClient& http, const net::HttpRequest& request) {
  net::HttpHead head = KUME_TRY(http.send(request));
  while (!KUME_TRY(http.reader().part()).empty()) continue;
  if (http.reader().has_extra_bytes()) return Error{"bytes follow the response", EBADMSG};
  return head;
}

Attempt failed(const Error& failure) {
  if (failure.code == EAGAIN) return {AttemptKind::timed_out, "no answer in time"};
  if (failure.code == EBADMSG) return {AttemptKind::malformed, "the answer is not valid HTTP"};
  return {AttemptKind::cut, failure.message};
}

}  // namespace

Requester::Requester(const Target& target, bool keep_alive, const std::atomic<TimePoint>& give_up)
    : http_(target.address, target.host, target.tls), path_(target.path), keep_alive_(keep_alive) {
  http_.expired = [&give_up] { return Clock::now() > give_up.load(); };
}

Attempt Requester::get() {
  const TimePoint began = Clock::now();
  Attempt attempt = exchange();
  if (attempt.kind != AttemptKind::answered) http_.close();
  attempt.connected_at = connected_at_;
  attempt.latency = Clock::now() - began;
  return attempt;
}

Attempt Requester::exchange() {
  if (!http_.connected()) {
    connected_at_ = Clock::now();
    if (const Result<> connected = http_.connect(kConnectSeconds); !connected)
      return {AttemptKind::refused, connected.error().message};
  }
  const auto response =
      fetch(http_, {.target = path_, .headers = "User-Agent: kume-drill\r\n", .keep_alive = keep_alive_});
  if (!response) return failed(response.error());
  if (response->status >= 500) return {AttemptKind::server_error, fmt::format("status {}", response->status)};
  if (!keep_alive_ || !response->keep_alive) http_.close();
  return {};
}

}  // namespace kume::drill
