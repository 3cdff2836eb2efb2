#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "common/event_loop.h"
#include "os/process_tree.h"

namespace kume::daemon {

// Signals descendants, and sees them gone. It looks through /proc a moment after it is asked, so never
// on the way to a respawn, and once for all who have asked.
class Sweeper {
 public:
  // `is_known` names the main processes, which it leaves alone.
  Sweeper(EventLoop& loop, std::function<bool(pid_t)> is_known);

  // Each process with the tag gets the signal once, however often this is called. `listed` is called when
  // they have been found, just before that.
  void signal(os::Tag tag, int signal, std::function<void()> listed = {});
  // The same for any that are orphaned later, until none is left. `done` is told how many could not be
  // killed.
  void sweep(os::Tag tag, int signal, std::function<void(size_t survivors)> done);

 private:
  struct Job {
    int signal = 0;
    std::set<pid_t> signalled;
    bool first_round = true;
    std::function<void()> listed;
    std::function<void(size_t)> done;
    std::optional<TimePoint> give_up;
    Fd awaited;  // any one that is left: the sweep cannot end before that does
    std::optional<Watch> watch;
  };

  void scan();
  static void send(os::Tag tag, Job& job, const std::vector<pid_t>& left);
  void await(Job& job, pid_t pid);

  EventLoop& loop_;
  std::function<bool(pid_t)> is_known_;
  std::map<os::Tag, Job> jobs_;
  Timer soon_;
  Timer later_;
};

}  // namespace kume::daemon
