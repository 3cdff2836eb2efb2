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
  // Tries once to send a datagram, with `fd` unless that is -1. False if the receiver's queue is full, so
  // that it is worth trying again. Other errors are ignored.
  bool try_send(std::string_view message, int fd = -1) const;
  bool is_connected() const { return static_cast<bool>(socket_); }

 private:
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
