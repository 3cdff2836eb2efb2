#pragma once

#include <atomic>
#include <string>

#include "common/address.h"
#include "common/clock.h"
#include "net/http_client.h"

namespace kume::drill {

enum class AttemptKind { answered, refused, cut, timed_out, malformed, server_error };

struct Attempt {
  AttemptKind kind = AttemptKind::answered;
  std::string detail;      // of a failure
  TimePoint connected_at;  // earlier than the request, on a connection that was kept alive
  Duration latency{};
};

struct Target {
  Address address;
  std::string path;
  std::string host;  // empty for the address
  std::shared_ptr<const net::Tls> tls;
  bool proxied = false;
};

// Sends one GET at a time, and says what became of it.
class Requester {
 public:
  // `give_up` is the deadline for each response. Another thread may move it.
  Requester(const Target& target, bool keep_alive, const std::atomic<TimePoint>& give_up);

  // Waits for the whole response.
  Attempt get();
  // Whether the last answer left the connection open.
  bool connected() const { return http_.connected(); }

 private:
  Attempt exchange();

  net::HttpClient http_;
  std::string path_;
  bool keep_alive_;
  TimePoint connected_at_;
};

}  // namespace kume::drill
