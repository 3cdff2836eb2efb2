#pragma once

#include "core/services.h"

// A command as a list of steps. It is plain data, so that the next supervisor can finish or undo it.
namespace kume::core {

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
// A rollout. A oneshot takes the generation for its next run.
struct Roll {
  std::string service;
  int generation = 0;
  bool in_reload = false;
  bool awaits_drain = true;  // otherwise it ends once every slot has its new worker
  bool watched = false;      // see Command::watched
};
// Lets a running oneshot finish.
struct AwaitIdle {
  std::string service;
};
// Runs a oneshot, and waits for the result.
struct Run {
  std::string service;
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
// The file is back to what runs, so a reload that failed no longer matters.
struct ForgetFailedReload {
  std::string service;
};

}  // namespace task

using Task =
    std::variant<task::Start, task::Stop, task::Roll, task::AwaitIdle, task::Run, task::Scale, task::Retune,
                 task::Add, task::Remove, task::SetEnded, task::ForgetFailedReload, Failure>;

struct Step {
  Task task;
  std::vector<Task> undo;  // done if this step or a later one fails
};

// How far a plan has come. It is saved at each step, and so kept apart from the steps, which seldom change.
struct Progress {
  size_t step = 0;
  bool begun = false;
  size_t settled = 0;     // Start and Stop: how many of the services have an outcome
  int wanted_before = 0;  // Scale
  bool was_down = false;  // Roll
  bool undoing = false;   // the steps have been replaced by those that undo them
  std::vector<Failure> failures;
};

// It ends at the first failure, after undoing what it can.
struct Plan {
  std::vector<Step> steps;
  Progress progress;

  bool has_finished() const { return progress.step >= steps.size(); }
  bool is_at_last_step() const { return progress.step + 1 == steps.size() && progress.begun; }
};

// Call it whenever the services have been reconciled. True if the plan moved on, and so needs that again.
bool advance(Plan& plan, Services& services);
// Has it fail after the step under way, if there are more.
void cut_short(Plan& plan, Failure::Kind why);

}  // namespace kume::core
