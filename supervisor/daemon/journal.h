#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "keeper/link.h"
#include "logs/event.h"

namespace kume::daemon {

// The supervisor's events. They go down a pipe to the keeper, which logs them, and to each subscriber.
class Journal {
 public:
  explicit Journal(EventLoop& loop) : retry_(loop, [this] { flush(); }) {}

  // Takes the inherited pipe and spool, or makes new ones.
  Result<> open(keeper::Link& link, std::vector<Fd> pipe, Fd spool);
  void subscribe(std::function<void(const logs::Event&)> subscriber) {
    subscribers_.push_back(std::move(subscriber));
  }

  void write(logs::Level level, logs::EventKind kind, std::string service, std::string message,
             std::optional<int> slot = {}, std::optional<int> pid = {});
  // Never blocks. While the keeper reads nothing, a bounded amount waits here.
  void flush();

 private:
  std::vector<Fd> pipe_;
  Fd spool_;
  std::string unsent_;
  size_t dropped_ = 0;
  std::vector<std::function<void(const logs::Event&)>> subscribers_;
  Timer retry_;
};

}  // namespace kume::daemon
