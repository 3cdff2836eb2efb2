#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/event_loop.h"

namespace kume::proxy {

// Follows the ring buffer in which one instance of HAProxy notes each 5xx of a worker.
class ErrorWatch {
 public:
  using OnError = std::function<void(const std::string& escaped_service)>;

  // It connects to the admin socket, and does so again whenever that fails or closes.
  ErrorWatch(EventLoop& loop, std::string socket, OnError on_error);

 private:
  void resume();
  void read();
  void connect_later();

  EventLoop& loop_;
  std::string path_;
  OnError on_error_;
  std::string unread_;  // the start of a line
  Fd socket_;
  std::optional<Watch> watch_;
  Timer timer_;
};

}  // namespace kume::proxy
