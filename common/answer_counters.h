#pragma once

#include <atomic>
#include <string_view>

#include "common/latency.h"

namespace kume {

// Datagrams to the supervisor. The first carries a memfd, sealed against shrinking, that holds
// AnswerCounters. A worker with the preloaded library need not send it: its counters are in the connection
// table.
inline constexpr std::string_view kCountersMessage = "KUME_COUNTERS";
inline constexpr std::string_view kErrorMessage = "KUME_ERROR";

// Kume's own probes have a header of this name, and their answers are not counted.
inline constexpr std::string_view kProbeHeader = "Kume-Probe";

// One worker's final HTTP answers, in memory that it shares with the supervisor. It starts as zeroes.
struct AnswerCounters {
  std::atomic<uint64_t> good;
  std::atomic<uint64_t> errors;         // 5xx
  std::atomic<uint32_t> wake_on_error;  // the supervisor sets it before it reads the counts
  std::atomic<uint64_t> latency[kLatencyBuckets];

  // True if the caller must now send kErrorMessage.
  [[nodiscard]] bool count(int status, uint64_t microseconds) {
    latency[latency_bucket(microseconds)].fetch_add(1, std::memory_order_relaxed);
    const bool failed = status / 100 == 5;
    ++(failed ? errors : good);
    return failed && wake_on_error.exchange(0) != 0;
  }
};
static_assert(sizeof(AnswerCounters) == 680, "running workers have this layout");

}  // namespace kume
