#pragma once

#include "core/services.h"

// A command as a list of steps. It is plain data, so that the next supervisor can finish or undo it.
namespace kume::core {

struct Target {
  std::string service;
  int generation = 0;
};

namespace task {

struct Launch {
  std::string service;
  std::optional<int> generation;  // unset to keep the present one
};
// Side by side, as dependencies allow. It ends when each is ready or has failed once.
struct Start {
  std::vector<Launch> launches;
  bool only_wait = false;  // they are starting already
};
// Dependants first. It ends when no process is left.
struct Stop {
  std::vector<std::string> services;
  bool by_command = false;
  int unless_generation = 0;  // a service that has this one is left running
};
// Rollouts, side by side. It ends when every slot has its new worker; the old ones may still be draining. A
// oneshot takes the generation for its next run.
struct Roll {
  std::vector<Target> targets;
  Rollout::Kind kind = Rollout::Kind::judged;
  bool in_reload = false;
};
// Lets running oneshots finish.
struct AwaitIdle {
  std::vector<std::string> services;
};
// Runs oneshots side by side, and waits for the results.
struct Run {
  std::vector<std::string> services;
};
// It ends when each new slot is ready or has failed once, and each surplus one is empty.
struct Scale {
  std::string service;
  std::optional<int> workers;
};
struct Retune {
  config::Service spec;
  int rank = 0;
};
struct Add {
  config::Service spec;
  int rank = 0;
  int generation = 0;
};
struct Remove {
  std::vector<std::string> services;
};
// Puts a service that had ended back as it was.
struct SetEnded {
  std::string service;
  int generation = 0;
  std::vector<Slot> slots;
};
// The file or the link is back to what runs, so a release that was refused no longer matters.
struct ForgetRejection {
  std::string service;
  bool only_of_reload = false;
};
// A deploy has been undone, link and all, so its refusal is only news, and no longer trouble.
struct ExcuseRejection {
  std::string service;
};
// Until the workers that these services' rollouts have replaced are gone.
struct AwaitDrained {
  std::vector<Target> targets;
};
struct AwaitProbation {
  std::vector<Target> targets;
};
// Replaces one slot's worker with another of its generation, or stops it.
struct ChangeWorker {
  std::string service;
  int slot = 0;
  bool restart = false;
};

}  // namespace task

using Task =
    std::variant<task::Start, task::Stop, task::Roll, task::AwaitIdle, task::Run, task::Scale, task::Retune,
                 task::Add, task::Remove, task::SetEnded, task::ForgetRejection, Failure, task::AwaitDrained,
                 task::AwaitProbation, task::ChangeWorker, task::ExcuseRejection>;

struct Step {
  Task task;
  std::vector<Task> undo;  // done if this step or a later one fails
};

// How far a plan has come. It is saved at each step, and so kept apart from the steps, which seldom change.
struct Progress {
  size_t step = 0;
  bool begun = false;
  size_t settled = 0;              // of a task on several services: how many have an outcome
  int wanted_before = 0;           // Scale
  std::set<std::string> was_down;  // Roll
  WorkerId last_worker = 0;        // ChangeWorker: the newest that the slot had
  bool undoing = false;            // the steps have been replaced by those that undo them
  std::vector<Failure> failures;
};

// It ends at the first failure, after undoing what it can.
struct Plan {
  std::vector<Step> steps;
  Progress progress;
  bool outlasts_stops = false;  // a service that is stopped meanwhile is no failure
  std::vector<Target> guards;   // it fails as soon as one of these is refused, at whatever step

  bool has_finished() const { return progress.step >= steps.size(); }
  // The step under way is the last that does more than wait for old workers to end.
  bool is_at_last_change() const { return progress.begun && only_awaits_drains_from(progress.step + 1); }
  // It will change nothing more, and at most waits for old workers to end.
  bool is_settled() const { return only_awaits_drains_from(progress.step); }
  bool only_awaits_drains_from(size_t step) const;
  // Whether a step that has not ended is such a task, and passes the test.
  template <class T, class Test>
  bool has_ahead(const Test& test) const {
    for (size_t i = progress.step; i < steps.size(); ++i) {
      if (const T* task = std::get_if<T>(&steps[i].task); task != nullptr && test(*task)) return true;
    }
    return false;
  }
};

// Call it whenever the services have been reconciled. True if the plan moved on, and so needs that again.
bool advance(Plan& plan, Services& services);
// Whether it waits only for old workers to end, or for a probation to pass.
bool is_stalled(const Plan& plan, const Services& services);
// Has it fail after the step under way, if there are more.
void cut_short(Plan& plan, Failure::Kind why);
// Has it fail now, unless it has failed or settled already.
void interrupt(Plan& plan, Failure why);

}  // namespace kume::core
