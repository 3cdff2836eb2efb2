#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

// What one instance of HAProxy says of itself.
namespace kume::proxy {

// A service's traffic. Behind `protocol: tcp`, a connection counts as a request.
struct Traffic {
  uint64_t requests = 0;
  uint64_t errors = 0;    // answers of 500 and up, the proxy's own included; connections that no worker took
  uint64_t active = 0;    // in a worker's hands
  uint64_t waiting = 0;   // for a worker
  double latency_ms = 0;  // to the head of the answer: the mean of the last 1,024 requests

  void add(const Traffic& other);
};

// A worker's own final answers.
struct AnswerCount {
  uint64_t good = 0;
  uint64_t errors = 0;  // 5xx

  uint64_t total() const { return good + errors; }
  void operator+=(const AnswerCount& other);
  // Rises to a later reading, and gives the difference. A reading that is lower changes nothing.
  AnswerCount advance_to(const AnswerCount& reading);
};

// A worker's requests that have had no answer from it, or the difference between two readings of those.
struct OpenRequests {
  int64_t unanswered = 0;  // they wait, or have ended without one
  int64_t dropped = 0;     // the part of those whose clients got an error from the proxy instead
  int64_t active = 0;      // in its hands, answered or not

  void add(const OpenRequests& other, int sign = 1);
  bool operator==(const OpenRequests&) const = default;
};

struct ServerStats {
  bool enabled = false;
  uint64_t active = 0;
  uint64_t unanswered = 0;  // so far: requests that failed before their answer began
  uint64_t resent = 0;      // so far: those that went to another server instead
  AnswerCount answers;      // so far
  uint64_t requests = 0;    // so far, without those that it has upgraded, as to a WebSocket

  OpenRequests open_requests() const;
};

struct ServiceStats {
  bool gate_open = false;
  bool sticky = false;
  std::map<std::string, std::map<std::string, ServerStats>> backends;  // by protocol, then by server
  Traffic traffic;
};

struct Stats {
  std::map<std::string, ServiceStats> services;  // by escaped name
  std::vector<std::string> open_frontends;       // the public ones that still accept
  uint64_t connections = 0;
};

// Reads the answer to `show stat`, which may be mixed with the answers to other commands.
Result<Stats> parse_stats(std::string_view answer);

}  // namespace kume::proxy
