#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/clock.h"

// Everything that the lifecycle remembers. It is plain data, so that the next supervisor can go on from it.
namespace kume::core {

using WorkerId = uint32_t;

// A worker's phases, in order. It may skip any.
struct Starting {  // a oneshot stays here while it runs
  std::optional<TimePoint> deadline;
};
struct Ready {
  TimePoint since;
};
struct Draining {  // accepts no more, and is not signalled yet
  TimePoint deadline;
};
struct Stopping {  // has had its stop signal
  TimePoint deadline;
};
struct Killed {};
struct Remains {                      // the main process has ended; descendants may be left
  std::optional<TimePoint> deadline;  // unset once they have had SIGKILL
  bool planned = false;
};
using Phase = std::variant<Starting, Ready, Draining, Stopping, Killed, Remains>;

struct Worker {
  WorkerId id = 0;
  int generation = 0;
  TimePoint started;
  Phase phase;
  std::optional<std::string> condemned;  // why it must be replaced: health, watchdog, memory or listener
  // Its own, since a reload may bring another program with other needs.
  Duration drain_timeout{};
  Duration stop_timeout{};

  template <class P>
  bool is() const {
    return std::holds_alternative<P>(phase);
  }
};

// How a worker ended.
struct Exit {
  enum class Kind {
    code,
    signal,
    unknown,  // it was not our child
    not_started,
    timeout,
    unhealthy,
  };
  Kind kind = Kind::unknown;
  int value = 0;       // the code or signal
  std::string reason;  // "exited with code 3"
  WorkerId worker = 0;
  TimePoint at;
  std::vector<std::string> last_lines;
  std::string hint;
};

// What a slot does when it is empty.
struct Fill {};
struct Backoff {
  TimePoint until;
};
struct Rest {  // nothing, until a command or the schedule says so
  bool succeeded = true;
};
using Vacancy = std::variant<Fill, Backoff, Rest>;

enum class FirstTry { pending, succeeded, failed };

// One of a service's numbered places.
struct Slot {
  std::optional<Worker> incumbent;
  std::optional<Worker> successor;  // takes the incumbent's place once it is ready
  std::vector<Worker> leaving;
  Vacancy vacancy;
  int generation = 0;
  int restarts = 0;
  int failures = 0;                        // in a row
  std::optional<std::string> lost_to;      // why it is empty, until the restart is counted
  FirstTry first_try = FirstTry::pending;  // since the service was last started
  std::optional<Exit> last_exit;
};

enum class Mode {
  stopped,  // its last workers may still be leaving
  waiting,  // for its dependencies
  active,
  closing,  // will stop when its dependants have
  ended,    // every slot rests for good
};

struct Rollout {
  enum class Stage { canary, replacing, draining, rolling_back };
  Stage stage = Stage::canary;
  int target = 0;  // a generation

  bool on_trial() const { return stage == Stage::canary || stage == Stage::replacing; }
};

// A service's state, apart from its slots.
struct Header {
  Mode mode = Mode::stopped;
  bool stopped_by_command = false;
  std::optional<int> scale;
  int rank = 0;        // its place in the configuration
  int generation = 0;  // the last one that was accepted
  int last_generation = 0;
  std::optional<Rollout> rollout;
  std::optional<Exit> rejection;  // what failed the last rollout, until one succeeds
  bool rejected_in_reload = false;
  std::map<std::string, uint64_t> restarts;
  uint64_t rollouts_done = 0;
  uint64_t rollouts_failed = 0;
  uint64_t connections_cut = 0;  // by stopping their workers while they were, or may have been, in use
  uint64_t work_lost = 0;        // requests that were cut, and workers that had to be killed
};

}  // namespace kume::core
