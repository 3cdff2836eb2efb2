#include "monitor/outbox.h"

#include <algorithm>

#include "common/log.h"

namespace kume::monitor {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxQueued = 500;
constexpr int kTriesIfRefused = 5;
constexpr auto kLongestPause = 60s;
constexpr auto kGiveUpAfter = 24h;

}  // namespace

void Outbox::add(logs::Record event) {
  const std::lock_guard lock(mutex_);
  // The first may be on its way, and the latest say how things are now.
  if (queue_.size() >= kMaxQueued) {
    queue_.erase(queue_.begin() + 1);
    if (dropped_++ == 0)
      log_line(fmt::format("{} alerts wait for {}, so the oldest are dropped", kMaxQueued, name_));
  }
  queue_.push_back(std::move(event));
  changed_.notify_all();
}

void Outbox::run() {
  std::unique_lock lock(mutex_);
  for (int failures = 0;;) {
    changed_.wait(lock, [&] { return !queue_.empty() || stopped_; });
    if (stopped_) return;
    const logs::Record event = queue_.front();
    const bool last_try = hurried_;
    lock.unlock();
    const auto sent = deliver_(event);
    failures += sent ? 0 : 1;
    const bool hopeless = !sent && ((sent.error().refused && failures >= kTriesIfRefused) ||
                                    WallClock::now() - *event.time > kGiveUpAfter);
    if (sent && failures > 0) log_line(fmt::format("alerts reach {} again", name_));
    if (!sent && (hopeless || failures == 1)) {
      log_line(fmt::format("an alert could not be sent to {}: {}; {}", name_, sent.error().message,
                           hopeless ? "it has been dropped" : "it will be tried again"));
    }
    lock.lock();
    if (sent || hopeless) {
      queue_.pop_front();
      failures = 0;
      if (queue_.empty()) dropped_ = 0;
    } else if (last_try) {
      stopped_ = true;
    } else {
      const auto pause = std::min<Duration>(500ms * (1 << std::min(failures, 10)), kLongestPause);
      changed_.wait_for(lock, pause, [&] { return hurried_; });
    }
    changed_.notify_all();
  }
}

void Outbox::stop_retrying() {
  const std::lock_guard lock(mutex_);
  hurried_ = true;
  changed_.notify_all();
}

void Outbox::stop(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return queue_.empty() || stopped_; });
  stopped_ = true;
  changed_.notify_all();
}

std::vector<logs::Record> Outbox::unsent() const {
  const std::lock_guard lock(mutex_);
  return {queue_.begin(), queue_.end()};
}

}  // namespace kume::monitor
