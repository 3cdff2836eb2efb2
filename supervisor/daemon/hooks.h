#pragma once

#include <deque>

#include "daemon/errands.h"

namespace kume::daemon {

// Runs the configuration's hooks on the events that they name, a few at a time.
class Hooks {
 public:
  Hooks(Context& context, Errands& errands);

  // Starts those that are waiting. It is called apart from the event, so that no respawn waits for a hook.
  void launch();
  void cancel_waiting() { waiting_.clear(); }
  bool idle() const { return running_ == 0 && waiting_.empty(); }

 private:
  struct Call {
    config::Hook hook;
    logs::Event event;
  };

  Result<> run(const Call& call);
  void complain(const Call& call, const std::string& failure);

  Context& context_;
  Errands& errands_;
  std::deque<Call> waiting_;
  int running_ = 0;
  size_t skipped_ = 0;
};

}  // namespace kume::daemon
