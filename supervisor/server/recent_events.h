#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "logs/record.h"

namespace kume::server {

// The latest events, kept in memory so that they can be read even where no log file can be written.
class RecentEvents {
 public:
  void add(const logs::Event& event);
  uint64_t count() const;  // ever added

  // Loads the events of earlier supervisors from the log file. Only the first call does anything.
  void load_earlier(const std::string& log_dir);
  // These two set `seen` to the count.
  std::vector<logs::Record> all(uint64_t& seen) const;
  std::vector<logs::Record> wait_for_more(uint64_t& seen, Duration timeout) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable added_;
  std::deque<logs::Record> events_;
  uint64_t count_ = 0;
  std::once_flag loaded_;
  WallTime began_ = WallClock::now();
};

}  // namespace kume::server
