#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "config/spec.h"
#include "os/process_tree.h"
#include "os/signal_state.h"

namespace kume::runtime {

// Brings a stop signal to each process of one worker once: many programs take a second as an order to quit
// at once.
//
// The signal goes to the outermost processes, and down through shells to the commands that they wait for.
// Any other program is expected to pass it on or end, and what it leaves behind gets the signal then.
//
// A shell's trap may pass it on and end too. Linux does not tell who has had a signal, but a stopped process
// keeps it pending. So such a shell's commands are paused while the trap begins.
class StopSignal {
 public:
  struct Settings {
    int signal = 0;
    config::StopScope scope = config::StopScope::commands;  // it matters while the main process runs
    Duration patience{};  // how long a parent has to pass the signal on, before its children get it from us
    std::function<void()> signal_main;
  };

  StopSignal(os::Tag tag, Settings settings, TimePoint now);

  // Sends what is due. `main` is 0 once it has ended. Gives how soon to call again, if time alone matters.
  std::optional<Duration> advance(pid_t main, const std::vector<pid_t>& descendants, TimePoint now);
  bool has_seen_descendants() const { return !listed_.empty(); }

 private:
  using Tree = std::map<pid_t, os::SignalState>;

  void note_dropped_handlers(const Tree& tree);
  bool may_drop_handler(const Tree& tree, pid_t pid, TimePoint now);
  bool keep_paused(const Tree& tree, TimePoint now);
  std::vector<pid_t> due(const Tree& tree, TimePoint now);
  bool is_due(const Tree& tree, pid_t pid, bool parent_has_it, TimePoint now) const;
  void pause_trapped_commands(const Tree& tree, TimePoint now);
  void send();

  os::Tag tag_;
  Settings settings_;
  TimePoint patience_ends_;
  pid_t main_ = 0;
  std::set<pid_t> had_it_;
  // Processes as they were before their ancestor was signalled. Later ones are its way of stopping cleanly.
  Tree listed_;
  std::map<pid_t, TimePoint> orphaned_at_;
  std::vector<pid_t> unsent_;      // outermost first; they wait until the paused ones have stopped
  std::map<pid_t, pid_t> paused_;  // each with the shell whose trap may signal it
  TimePoint pause_ends_;
  Duration interval_{};
};

}  // namespace kume::runtime
