#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/cluster.h"

namespace kume::core {

struct Failure {
  std::string message;
  std::vector<std::string> last_lines;  // of the worker that failed
};

struct Pending {};
struct Done {};
using Progress = std::variant<Pending, Done, Failure>;

// One stage of a command: a change to the cluster, and a wait for its outcome.
struct Step {
  std::function<void(Cluster&)> begin;
  std::function<Progress(Cluster&)> check;  // unset if there is nothing to wait for
  std::vector<Step> undo;                   // done if this step or a later one fails
};

// A command, carried out a step at a time. It ends at the first failure, after undoing what it can.
class Plan {
 public:
  explicit Plan(std::vector<Step> steps) : steps_(steps.begin(), steps.end()) {}

  // Call it after each `Cluster::step`. True if it moved on, and so needs another of each.
  bool advance(Cluster& cluster);
  // Fails after the step under way, if there are more.
  void cut_short(const std::string& why);
  bool is_at_last_step() const { return steps_.size() == 1 && begun_; }
  bool has_finished() const { return steps_.empty(); }
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  std::deque<Step> steps_;
  std::deque<Step> undo_;
  bool begun_ = false;
  std::optional<Failure> failure_;
};

}  // namespace kume::core
