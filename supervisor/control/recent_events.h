#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "logs/event.h"

namespace kume::control {

// The latest events, kept in memory so that they can be read even where no log file can be written.
class RecentEvents {
 public:
  void add(const logs::Event& event);
  uint64_t count() const;  // ever added

  // Puts what the event log holds from earlier supervisors in front. Only the first call does anything.
  void recall(const std::string& log_dir);
  // These two set `seen` to the count.
  std::vector<logs::Event> all(uint64_t& seen) const;
  std::vector<logs::Event> wait_for_more(uint64_t& seen, Duration patience) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable added_;
  std::deque<logs::Event> events_;
  uint64_t count_ = 0;
  std::once_flag recalled_;
  WallTime began_ = WallClock::now();
};

}  // namespace kume::control
