#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/context.h"

namespace kume::daemon {

// Tells the cluster when a cron expression comes round.
class Schedules {
 public:
  explicit Schedules(Context& context) : context_(context), timer_(context.loop, [this] { tick(); }) {}

  // A service's settings have changed, or it is gone. A new schedule counts from `since`.
  void refresh(const std::string& service, WallTime since);
  std::optional<WallTime> next_run(const std::string& service) const;

 private:
  struct Entry {
    std::string expression;
    WallTime next;
  };

  void tick();

  Context& context_;
  std::map<std::string, Entry> entries_;
  Timer timer_;
};

}  // namespace kume::daemon
