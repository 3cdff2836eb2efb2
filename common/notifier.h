#pragma once

#include <string>
#include <string_view>

#include "common/event_loop.h"

namespace kume {

// The sending side of systemd's notification protocol; it does nothing without NOTIFY_SOCKET. Under
// WATCHDOG_USEC it sends WATCHDOG=1 for as long as the event loop keeps running. It never blocks.
class Notifier {
 public:
  explicit Notifier(EventLoop& loop);

  // Sends a line such as READY=1. While the manager's queue is full, it keeps trying.
  void send(std::string_view line);
  bool is_connected() const { return static_cast<bool>(socket_); }

 private:
  bool try_send(std::string_view message) const;
  void flush();
  void feed_watchdog();

  std::string address_;
  Fd socket_;
  std::string unsent_;
  Duration feed_interval_{};
  Timer retry_;
  Timer watchdog_;
};

}  // namespace kume
