#pragma once

#include <functional>
#include <string>
#include <vector>

#include "keeper/link.h"
#include "logs/event.h"

namespace kume::runtime {

// The supervisor's events. They go down a pipe to the keeper, which logs them, and to each subscriber.
class EventLog {
 public:
  explicit EventLog(EventLoop& loop) : retry_(loop, [this] { flush(); }) {}

  // Takes the inherited pipe and log spool, or makes new ones.
  Result<> open(keeper::Link& link, os::NamedFds inherited);
  void subscribe(std::function<void(const logs::Event&)> subscriber) {
    subscribers_.push_back(std::move(subscriber));
  }

  void write(logs::Event event);
  void write(logs::Level level, logs::EventKind kind, std::string service, std::string message) {
    write({.level = level, .kind = kind, .service = std::move(service), .message = std::move(message)});
  }
  // Never blocks. While the keeper reads nothing, a bounded amount waits here.
  void flush();

 private:
  os::NamedFds fds_;
  std::string unsent_;
  size_t dropped_ = 0;
  std::vector<std::function<void(const logs::Event&)>> subscribers_;
  Timer retry_;
};

}  // namespace kume::runtime
