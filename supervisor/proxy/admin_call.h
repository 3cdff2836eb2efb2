#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/event_loop.h"
#include "common/fd.h"
#include "common/result.h"

namespace kume::proxy {

// Sends one line of commands to HAProxy's admin socket, and reads the answer, without blocking.
class AdminCall {
 public:
  // It is called once, from the loop, unless the call is destroyed first. It may destroy the call.
  using Done = std::function<void(Result<std::string> answer)>;

  AdminCall(EventLoop& loop, const std::string& socket, std::string request, Done done);

 private:
  void transfer();
  void finish(Result<std::string> answer);

  std::string request_;  // what is left to send
  std::string answer_;
  Done done_;
  Error failure_;  // what the timer reports
  Timer timer_;
  Fd socket_;
  std::optional<Watch> watch_;
};

}  // namespace kume::proxy
