#include "runtime/process/stop_signal.h"

#include <algorithm>
#include <csignal>

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;
using config::StopScope;

constexpr Duration kLongestPause = 250ms;
constexpr Duration kHandlerTime = 100ms;
constexpr Duration kShortestInterval = 5ms;
constexpr Duration kLongestInterval = 200ms;

// Calls `visit` for each process below `roots`, after its parent, and for the roots first.
template <class Tree, class Visit>
void walk(const Tree& tree, std::vector<pid_t> roots, Visit visit) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& [pid, state] : tree) children.emplace(state.parent, pid);
  for (size_t next = 0; next < roots.size(); ++next) {
    visit(roots[next]);
    while (const auto child = children.extract(roots[next])) roots.push_back(child.mapped());
  }
}

template <class Tree>
std::vector<pid_t> outermost(const Tree& tree) {
  std::vector<pid_t> roots;
  for (const auto& [pid, state] : tree) {
    if (!tree.contains(state.parent)) roots.push_back(pid);
  }
  return roots;
}

}  // namespace

StopSignal::StopSignal(os::Tag tag, Settings settings, TimePoint now)
    : tag_(tag), settings_(std::move(settings)), patience_ends_(now + settings_.patience) {}

std::optional<Duration> StopSignal::advance(pid_t main, const std::vector<pid_t>& descendants,
                                            TimePoint now) {
  if (std::exchange(main_, main) != main) interval_ = kShortestInterval;
  const auto lacks_it = [this](pid_t pid) { return !had_it_.contains(pid); };
  Tree tree;
  const auto look_at = [&](pid_t pid) {
    if (auto state = os::signal_state(pid, settings_.signal)) tree[pid] = *std::move(state);
  };
  if (std::ranges::any_of(descendants, lacks_it)) {
    if (main != 0) look_at(main);
    std::ranges::for_each(descendants, look_at);
  }
  note_dropped_handlers(tree);

  if (unsent_.empty() && keep_paused(tree, now)) return kShortestInterval;
  if (unsent_.empty()) {
    unsent_ = due(tree, now);
    pause_trapped_commands(tree, now);
  }
  const bool stopping = std::ranges::any_of(paused_, [&](const auto& entry) {
    return tree.contains(entry.first) && !tree.at(entry.first).stopped;
  });
  if (stopping && now < pause_ends_) return kShortestInterval;
  pause_ends_ = now + kLongestPause;
  send();
  if (!paused_.empty()) return kShortestInterval;

  // Nothing tells us when a process is orphaned.
  if (main != 0 && settings_.scope != StopScope::commands) return std::nullopt;
  if (std::ranges::none_of(descendants, [&](pid_t pid) { return listed_.contains(pid) && lacks_it(pid); }))
    return std::nullopt;
  return interval_ = std::clamp(2 * interval_, kShortestInterval, kLongestInterval);
}

// A handler that has gone was for one signal only, like Node's `process.once`, and that has come.
void StopSignal::note_dropped_handlers(const Tree& tree) {
  for (const auto& [pid, state] : tree) {
    const auto before = listed_.find(pid);
    if (before != listed_.end() && before->second.catches && !state.catches &&
        before->second.program == state.program && !state.is_shell()) {
      had_it_.insert(pid);
    }
  }
}

// True for a moment after a process has lost a parent that may have passed the signal on.
bool StopSignal::may_drop_handler(const Tree& tree, pid_t pid, TimePoint now) {
  const auto before = listed_.find(pid);
  if (before == listed_.end() || !before->second.catches || tree.contains(before->second.parent))
    return false;
  const auto parent = listed_.find(before->second.parent);
  return parent != listed_.end() && parent->second.catches &&
         now < orphaned_at_.try_emplace(pid, now).first->second + kHandlerTime;
}

// Lets each go on once the signal has reached it, or will not. True if any is left.
bool StopSignal::keep_paused(const Tree& tree, TimePoint now) {
  std::erase_if(paused_, [&](const auto& entry) {
    const auto [pid, shell] = entry;
    // Read anew, since the shell may have signalled it and ended while the tree was being read.
    const auto state = os::signal_state(pid, settings_.signal);
    if (state && state->pending) had_it_.insert(pid);
    if (state && !state->pending && tree.contains(shell) && now < pause_ends_) return false;
    os::signal_tagged(pid, tag_, SIGCONT);
    return true;
  });
  return !paused_.empty();
}

std::vector<pid_t> StopSignal::due(const Tree& tree, TimePoint now) {
  const bool first = settings_.signal_main != nullptr;
  std::vector<pid_t> pids;
  std::set<pid_t> chosen;
  std::set<pid_t> reached;  // the chosen ones and all below them
  if (first && main_ != 0) pids.push_back(*chosen.insert(main_).first);
  walk(tree, outermost(tree), [&](pid_t pid) {
    const pid_t parent = tree.at(pid).parent;
    if (first || reached.contains(parent)) listed_.insert(*tree.find(pid));
    if (pid == main_) return;
    const bool parent_has_it = chosen.contains(parent) || had_it_.contains(parent);
    if (!had_it_.contains(pid) && is_due(tree, pid, parent_has_it, now) &&
        !may_drop_handler(tree, pid, now)) {
      pids.push_back(*chosen.insert(pid).first);
      listed_.insert(*tree.find(pid));
    }
    if (chosen.contains(pid) || reached.contains(parent)) reached.insert(pid);
  });
  return pids;
}

bool StopSignal::is_due(const Tree& tree, pid_t pid, bool parent_has_it, TimePoint now) const {
  const auto parent = tree.find(tree.at(pid).parent);
  if (main_ == 0 && parent == tree.end()) return true;
  if (!listed_.contains(pid) || (main_ != 0 && settings_.scope == StopScope::main)) return false;
  if (parent == tree.end() || settings_.scope == StopScope::tree) return true;
  const os::SignalState& above = parent->second;
  if (now >= patience_ends_ && (main_ == 0 || (parent_has_it && above.is_shell()))) return true;
  if (!parent_has_it) return false;
  // A shell runs no trap until its foreground command has ended.
  if (above.is_shell()) return !above.catches || !os::is_background_command(pid, tree.at(pid));
  // One that has only begun to ignore the signal has had it, and is stopping its children itself.
  const auto before = listed_.find(parent->first);
  return above.ignores && (before == listed_.end() || before->second.ignores);
}

// Pauses the commands of each shell with a trap that the unsent signals may reach, and leaves them out.
void StopSignal::pause_trapped_commands(const Tree& tree, TimePoint now) {
  if (settings_.scope == StopScope::tree || unsent_.empty()) return;
  std::set<pid_t> reached(unsent_.begin(), unsent_.end());
  walk(tree, outermost(tree), [&](pid_t pid) {
    const os::SignalState& state = tree.at(pid);
    if (!reached.contains(state.parent) || !tree.contains(state.parent)) return;
    reached.insert(pid);
    const os::SignalState& above = tree.at(state.parent);
    // Any other group gets SIGHUP if it is orphaned while one of its processes is stopped.
    if (had_it_.contains(pid) || !above.is_shell() || !state.in_first_group) return;
    if (!above.catches && !paused_.contains(state.parent)) return;
    if (above.catches && !state.catches && !state.blocks && !os::is_background_command(pid, state)) return;
    if (os::signal_tagged(pid, tag_, SIGSTOP))
      paused_[pid] = above.catches ? state.parent : paused_.at(state.parent);
  });
  // What lies below a paused one waits with it.
  std::vector<pid_t> waiting;
  waiting.reserve(paused_.size());
  for (const auto& [pid, shell] : paused_) waiting.push_back(pid);
  walk(tree, std::move(waiting), [this](pid_t pid) { std::erase(unsent_, pid); });
  pause_ends_ = now + kLongestPause;
}

void StopSignal::send() {
  if (settings_.signal_main) std::exchange(settings_.signal_main, {})();
  for (const pid_t pid : std::exchange(unsent_, {})) {
    had_it_.insert(pid);
    interval_ = kShortestInterval;
    // A stopped process would never act on it.
    if (pid != main_ && os::signal_tagged(pid, tag_, settings_.signal)) os::signal_tagged(pid, tag_, SIGCONT);
  }
}

}  // namespace kume::runtime
