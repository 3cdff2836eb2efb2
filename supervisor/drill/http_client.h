#pragma once

#include <atomic>
#include <string>

#include "common/address.h"
#include "common/clock.h"
#include "common/fd.h"

namespace kume::drill {

enum class Fate { answered, refused, cut, timed_out, malformed, server_error };

struct Attempt {
  Fate fate = Fate::answered;
  std::string detail;      // of a failure
  TimePoint connected_at;  // earlier than the request, on a connection that was kept alive
  Duration latency{};
};

struct Target {
  Address address;
  std::string path;
};

// Sends one GET at a time, and never sends it again.
class HttpClient {
 public:
  HttpClient(const Target& target, bool keep_alive);

  // Waits for the whole response, until `give_up`, which another thread may move.
  Attempt get(const std::atomic<TimePoint>& give_up);
  // Whether the last answer left the connection open.
  bool connected() const { return static_cast<bool>(socket_); }

 private:
  Attempt exchange(const std::atomic<TimePoint>& give_up);

  Address address_;
  std::string request_;
  bool keep_alive_;
  Fd socket_;
  TimePoint connected_at_;
};

}  // namespace kume::drill
