#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "api/status.h"

namespace kume::monitor {

// What one service did over a stretch of time.
struct Point {
  int64_t time_ms = 0;  // of its first sample, since 1970
  int64_t span_ms = 0;  // that its samples cover
  // Sums.
  int64_t cpu_ms = 0;
  int64_t restarts = 0;
  int64_t requests = -1;  // -1 where answers are not counted
  int64_t errors = 0;
  // The highest of any sample.
  int64_t cpu_permille = 0;  // of one core
  int64_t rss_bytes = 0;
  int64_t queued = 0;
  int64_t p99_us = 0;
  // The lowest.
  int64_t ready_workers = 0;
  std::vector<uint64_t> latency;  // see common/latency.h; empty if there were no requests

  void merge(const Point& later);
};

using Points = std::map<std::string, Point>;  // by service

inline int64_t milliseconds_of(WallTime time) {
  return time.time_since_epoch() / std::chrono::milliseconds(1);
}

// Turns the supervisor's counters, which only grow, into what has happened since the previous sample.
class Sampler {
 public:
  Points sample(const api::Status& status, WallTime time, TimePoint now);

 private:
  struct Counters {
    uint64_t cpu_ms = 0;
    uint64_t restarts = 0;
    api::Answers answers;
  };

  std::map<std::string, Counters> previous_;
  std::optional<TimePoint> sampled_;
};

}  // namespace kume::monitor
