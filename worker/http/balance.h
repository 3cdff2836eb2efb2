#pragma once

#include <map>
#include <optional>

#include "common/clock.h"
#include "common/peers.h"

namespace kume::http {

// Decides from the peer table whether this worker should leave new connections to a less loaded one.
class Balance {
 public:
  static constexpr uint32_t kSlack = 8;  // connections that it may hold above the least loaded peer
  static constexpr Duration kBusyLimit = std::chrono::milliseconds(20);
  static constexpr Duration kStallLimit = std::chrono::milliseconds(100);

  explicit Balance(const Peers& peers) : peers_(peers) {}

  // `queued`: a connection is known to be waiting. A peer that lets it wait for kStallLimit is stopped or
  // dead, whatever its entry says, and does not count until its figures move.
  bool should_yield(TimePoint now, bool queued);

 private:
  struct Sample {
    size_t index = 0;
    int32_t pid = 0;
    uint32_t connections = 0;
    uint64_t requests = 0;
    bool operator==(const Sample&) const = default;
  };
  std::optional<Sample> least_loaded(TimePoint now) const;

  const Peers& peers_;
  std::optional<Sample> awaited_;
  TimePoint awaited_since_;
  std::map<size_t, Sample> stalled_;
};

}  // namespace kume::http
