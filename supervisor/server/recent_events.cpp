#include "server/recent_events.h"

#include <algorithm>

#include "logs/query.h"

namespace kume::server {
namespace {

constexpr size_t kKept = 1000;

}  // namespace

void RecentEvents::add(const logs::Event& event) {
  logs::Record record = logs::to_record(event);
  const std::lock_guard lock(mutex_);
  if (count_++ == 0) began_ = std::min(began_, event.time);
  events_.push_back(std::move(record));
  if (events_.size() > kKept) events_.pop_front();
  added_.notify_all();
}

uint64_t RecentEvents::count() const {
  const std::lock_guard lock(mutex_);
  return count_;
}

void RecentEvents::load_earlier(const std::string& log_dir) {
  std::call_once(loaded_, [&] {
    const auto reader = logs::Reader::open({.logs = {{log_dir, ""}}, .last = kKept});
    if (!reader) return;
    std::vector<logs::Record> logged;
    for (auto next = (*reader)->next(); next && *next; next = (*reader)->next()) {
      logs::Record& record = **next;
      record.time = record.time.value_or(WallTime{});
      record.stream = logs::Stream::event;  // also for a damaged line
      logged.push_back(std::move(record));
    }
    const std::lock_guard lock(mutex_);
    const auto ours = std::chrono::floor<std::chrono::microseconds>(began_);  // as the file has it
    for (auto event = logged.rbegin(); event != logged.rend() && events_.size() < kKept; ++event) {
      if (event->time < ours) events_.push_front(std::move(*event));
    }
  });
}

std::vector<logs::Record> RecentEvents::all(uint64_t& seen) const {
  const std::lock_guard lock(mutex_);
  seen = count_;
  return {events_.begin(), events_.end()};
}

std::vector<logs::Record> RecentEvents::wait_for_more(uint64_t& seen, Duration timeout) const {
  std::unique_lock lock(mutex_);
  added_.wait_for(lock, timeout, [&] { return count_ > seen; });
  const size_t fresh = std::min<uint64_t>(count_ - seen, events_.size());
  seen = count_;
  return {events_.end() - fresh, events_.end()};
}

}  // namespace kume::server
