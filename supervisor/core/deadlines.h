#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "common/clock.h"

namespace kume::core {

inline std::optional<TimePoint> earlier(std::optional<TimePoint> one, std::optional<TimePoint> other) {
  return !one || (other && *other < *one) ? other : one;
}

// Checks that are due at such a time fall together, and so share one scan of /proc.
inline TimePoint next_whole_second(TimePoint now) {
  return std::chrono::floor<std::chrono::seconds>(now) + std::chrono::seconds(1);
}

// At most one deadline for each key.
template <class Key>
class Deadlines {
 public:
  void set(const Key& key, std::optional<TimePoint> when) {
    if (const auto old = by_key_.extract(key)) by_time_.erase({old.mapped(), key});
    if (!when) return;
    by_key_.emplace(key, *when);
    by_time_.emplace(*when, key);
  }

  std::optional<TimePoint> next() const {
    return by_time_.empty() ? std::nullopt : std::optional(by_time_.begin()->first);
  }

  std::vector<Key> take_due(TimePoint now) {
    std::vector<Key> due;
    while (next().value_or(TimePoint::max()) <= now) set(due.emplace_back(by_time_.begin()->second), {});
    return due;
  }

 private:
  std::map<Key, TimePoint> by_key_;
  std::set<std::pair<TimePoint, Key>> by_time_;
};

}  // namespace kume::core
