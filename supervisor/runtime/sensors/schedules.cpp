#include "runtime/sensors/schedules.h"

#include "config/cron.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

WallTime next_after(const std::string& expression, WallTime time) {
  const auto next = config::next_run(expression, time);
  return next ? *next : WallTime::max();
}

}  // namespace

void Schedules::set(const std::string& service, const std::string& expression, WallTime since) {
  if (expression.empty()) {
    entries_.erase(service);
  } else if (entries_[service].expression != expression) {
    entries_[service] = {expression, next_after(expression, since)};
    timer_.after(0s);
  }
}

std::optional<WallTime> Schedules::next_run(const std::string& service) const {
  const auto found = entries_.find(service);
  return found == entries_.end() ? std::nullopt : std::optional(found->second.next);
}

// It looks again every few seconds, since the wall clock may be stepped while the timer runs.
void Schedules::tick() {
  const WallTime now = WallClock::now();
  Duration wait = 5s;
  for (auto& [name, entry] : entries_) {
    if (entry.next <= now) {
      events_.push(core::event::ScheduleDue{name});
      entry.next = next_after(entry.expression, now);
    }
    wait = std::min<Duration>(wait, entry.next - now);
  }
  if (!entries_.empty()) timer_.after(wait);
}

}  // namespace kume::runtime
