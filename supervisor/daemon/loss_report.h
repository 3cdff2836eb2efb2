#pragma once

#include <string>
#include <vector>

#include "logs/event.h"
#include "preloader/session.h"

namespace kume::daemon {

// The words of a `cut` event; empty if nothing was open.
std::string describe(const preloader::Losses& losses);

// "node (pid 12), sleep (pid 13)", and a count if there are many.
std::string name_processes(const std::vector<pid_t>& pids);

// What a command tells its client beside its outcome: the events that say what was cut, killed or lost while
// it ran.
class LossReport {
 public:
  void add(const logs::Event& event);
  // Each line has a newline before it.
  std::string text() const;

 private:
  std::string lines_;
  int count_ = 0;
};

}  // namespace kume::daemon
