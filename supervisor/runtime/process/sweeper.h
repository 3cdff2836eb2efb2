#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "common/event_loop.h"
#include "os/process_tree.h"
#include "runtime/process/stop_signal.h"

namespace kume::runtime {

// Signals descendants, and sees them gone.
//
// It scans /proc, once for all who have asked. When workers end in quick succession that would be most of
// our work, so it then checks our own children first: we are a subreaper, so what a child of ours leaves
// behind nearly always hangs from another.
class Sweeper {
 public:
  // How the main process has ended.
  struct Ending {
    bool reaped = false;    // by us, so it was our child
    bool expected = false;  // so no respawn is under way, which a look might slow
  };

  // `is_known` names the main processes and the keeper, which it leaves alone.
  Sweeper(EventLoop& loop, std::function<bool(pid_t)> is_known);

  // Begins to stop a worker whose `main` runs. A `sweep` must follow when that has ended.
  void stop(os::Tag tag, pid_t main, StopSignal::Settings settings);
  // The same with a signal for every descendant at once, and none for `main`.
  void signal(os::Tag tag, pid_t main, int signal);
  // Signals what `main` has left and any that are orphaned later, until there are none. `done` is told how
  // many could not be killed.
  void sweep(os::Tag tag, Ending ending, int signal, std::function<void(size_t survivors)> done);
  // Turns a sweep to SIGKILL, if it is still under way.
  void kill(os::Tag tag);
  // Does any postponed scan at once. True once nothing is left to do.
  bool flush();

 private:
  struct Job {
    pid_t main = 0;  // while it runs
    bool reaped = false;
    bool killing = false;
    std::optional<StopSignal> stop;  // it counts until `killing`
    std::function<void(size_t)> done;
    std::optional<TimePoint> give_up;
    Fd awaited;  // any one that is left: the sweep cannot end before that does
    std::optional<Watch> watch;
  };
  using Found = std::map<os::Tag, std::vector<pid_t>>;

  void check_children();
  bool have_no_descendants(const std::set<os::Tag>& tags) const;
  void scan_soon();
  void scan();
  void advance(const Found& found);
  void send(os::Tag tag, Job& job, const std::vector<pid_t>& left);
  void await(const Found& found);
  void reserve_fds();

  EventLoop& loop_;
  std::function<bool(pid_t)> is_known_;
  std::map<os::Tag, Job> jobs_;
  std::set<os::Tag> asked_;      // since the last check or scan
  std::set<os::Tag> unaudited_;  // their sweeps have ended since the last scan
  std::array<Fd, 2> spare_;      // so that a scan finds everything even when descriptors have run out
  TimePoint scan_limit_;         // each scan moves it on; from a second ahead, scans are too frequent
  Timer check_timer_;
  Timer soon_;
  Timer later_;
  Timer audit_;
  Timer poll_;
  TimePoint poll_at_;
};

}  // namespace kume::runtime
