#pragma once

#include <map>
#include <optional>

#include "config/spec.h"
#include "core/exit.h"

// What the lifecycle remembers of a service. It is plain data, so that the next supervisor can go on from it.
namespace kume::core {

// A worker's phases. It may skip any, and never goes back.
struct Starting {  // a oneshot stays here while it runs
  std::optional<TimePoint> deadline;
  bool proven = false;  // its predecessor's run counts for it, so it is ready as soon as it has started
  std::optional<TimePoint>
      awaits_health;  // since when it has been a canary that lacks only a passed `health`
};
struct Ready {
  TimePoint since;
};
struct WindingDown {  // between Ready and Draining: it still accepts, but ends its keep-alive connections
  TimePoint deadline;
};
struct Draining {  // accepts no more, and has not had its stop signal
  TimePoint deadline;
};
struct Stopping {  // has had its stop signal
  TimePoint deadline;
};
struct Killed {};
struct Exited {                       // the main process has ended; descendants may be left
  std::optional<TimePoint> deadline;  // unset once they have had SIGKILL
  bool planned = false;
  bool succeeded = false;
};
using Phase = std::variant<Starting, Ready, Draining, Stopping, Killed, Exited, WindingDown>;

struct Worker {
  WorkerId id = 0;
  int generation = 0;
  TimePoint started;  // until its process exists, when that was asked for
  Phase phase;
  std::optional<Cause> unhealthy;  // it serves on until its replacement is ready
  bool outdated = false;           // the same, but because a command asked for that

  template <class P>
  bool is() const {
    return std::holds_alternative<P>(phase);
  }
};

// When a slot that needs a worker gets one.
struct RestartNow {};
struct Backoff {
  TimePoint until;
};
struct NoRestart {  // until a command or the schedule says so
  bool succeeded = true;
  bool by_command = false;
};
using RestartState = std::variant<RestartNow, Backoff, NoRestart>;

enum class FirstTry { pending, succeeded, failed };

struct RecentFailure {
  TimePoint at;
  bool killed = false;  // by SIGKILL, which says less about the program than a crash does
};

// One of a service's numbered places for a worker.
struct Slot {
  std::optional<Worker> current;
  std::optional<Worker> replacement;  // takes the current one's place once it is ready
  std::vector<Worker> leaving;
  RestartState restart;
  int generation = 0;
  int restarts = 0;
  int failures = 0;                        // in a row
  std::optional<Cause> restart_cause;      // why it is empty, until the restart is counted
  FirstTry first_try = FirstTry::pending;  // since the service was last started
  std::optional<Exit> last_exit;
  std::vector<RecentFailure> recent_failures;  // the last few, since it was given its generation or started

  bool is_serving() const { return current && current->is<Ready>(); }
  bool is_stopped() const {
    const auto* ended = std::get_if<NoRestart>(&restart);
    return ended != nullptr && ended->by_command;
  }
  bool is_empty() const { return !current && !replacement && leaving.empty(); }
  bool is_last_exit_of(WorkerId id) const { return last_exit && last_exit->worker == id; }
};

// `current` or `replacement`.
using Role = std::optional<Worker> Slot::*;

// Calls `visit` with each worker of the slot.
template <class SlotType, class Visit>
void for_each_worker(SlotType& slot, const Visit& visit) {
  if (slot.current) visit(*slot.current);
  if (slot.replacement) visit(*slot.replacement);
  for (auto& worker : slot.leaving) visit(worker);
}

enum class Mode {
  stopped,  // its last workers may still be leaving
  waiting,  // for its dependencies, or for its first generation
  active,
  closing,  // will stop when its dependants have
  ended,    // no slot will be restarted
};

struct Rollout {
  enum class Stage { canary, replacing, draining, rolling_back };
  enum class Kind {
    judged,
    watched,  // after a change to a watched file: unjudged, and every slot at once
    back,     // the same, to an earlier release
  };
  Stage stage = Stage::canary;
  int target = 0;  // a generation
  Kind kind = Kind::judged;
  bool in_reload = false;
  bool forgave_kill = false;
  std::optional<Exit> suspicion;  // against the accepted generation, while the target is tried beside it
};

struct Rejection {
  Exit exit;
  int generation = 0;
  bool in_reload = false;
  bool going_back = false;  // it was a rollback that failed
  bool excused = false;     // see task::ExcuseRejection
};

struct Probation {
  int generation = 0;  // the first that ran this release
  TimePoint until;
  Tally baseline;  // the previous release's answers
};

// How a new generation compares with the accepted one.
enum class Likeness {
  other_release,
  same_release,     // its directory, program and settings, so going back would change nothing
  other_listeners,  // so there is no going back once the old ones are closed
};

// A service's state, apart from its slots.
struct ServiceState {
  Mode mode = Mode::stopped;
  bool stopped_by_command = false;
  std::optional<int> scale;
  int rank = 0;        // its place in the configuration
  int generation = 0;  // the last one that was accepted; 0 if it has never been able to start
  int last_generation = 0;
  std::optional<Rollout> rollout;
  std::optional<Rejection> rejection;  // of the last rollout, until one succeeds
  int previous = 0;                    // the generation to go back to, if there is one
  std::optional<Probation> probation;
  std::map<int, Likeness> likeness;  // of generations that are not accepted yet
  // Of generations that run another program than the service's settings name. They keep their own way of
  // being probed, limited and stopped.
  std::map<int, config::Service> other_specs;
  std::map<Cause, uint64_t> restarts;
  uint64_t rollouts_done = 0;
  uint64_t rollouts_failed = 0;
  uint64_t connections_cut = 0;  // by stopping their workers while they were, or may have been, in use
  uint64_t work_lost = 0;        // requests that were cut, and workers that had to be killed
};

struct WorkerRef {
  std::string service;
  int slot = 0;
  WorkerId id = 0;
};

// A generation of a service, with the settings that it is made from.
struct Generation {
  config::Service spec;
  int number = 0;
  Likeness likeness = Likeness::other_release;  // known once it has been prepared
};

}  // namespace kume::core
