#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/event_loop.h"
#include "runtime/event_queue.h"

namespace kume::runtime {

// Emits an event when a service's cron expression comes round.
class Schedules {
 public:
  Schedules(EventLoop& loop, EventQueue& events) : events_(events), timer_(loop, [this] { tick(); }) {}

  // An empty expression ends the schedule. A new one counts from `since`.
  void set(const std::string& service, const std::string& expression, WallTime since);
  std::optional<WallTime> next_run(const std::string& service) const;

 private:
  struct Entry {
    std::string expression;
    WallTime next;
  };

  void tick();

  EventQueue& events_;
  std::map<std::string, Entry> entries_;
  Timer timer_;
};

}  // namespace kume::runtime
