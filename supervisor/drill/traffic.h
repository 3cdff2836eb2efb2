#pragma once

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "drill/requester.h"

namespace kume::drill {

inline constexpr int kClients = 8;
// How long an answer may take once nothing is being done to the service.
inline constexpr std::chrono::seconds kAnswerTimeout{30};

struct RequestTotals {
  uint64_t sent = 0;
  Duration worst_latency{};
  std::vector<Attempt> lost;
};

// Clients that each have one request under way at a time, from construction to `finish`.
class Traffic {
 public:
  // With `keep_alive`, half of them reuse their connections.
  Traffic(const Target& target, bool keep_alive);
  ~Traffic();

  // Waits for the requests under way.
  RequestTotals finish();

 private:
  void run(const Target& target, bool keep_alive);

  std::atomic<bool> stopping_ = false;
  std::atomic<TimePoint> give_up_ = TimePoint::max();
  std::mutex mutex_;
  RequestTotals totals_;
  std::vector<std::jthread> threads_;
};

}  // namespace kume::drill
