#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "common/clock.h"
#include "common/named_enum.h"
#include "common/start_error.h"

// How a worker ended, or why it was given up on.
namespace kume::core {

using WorkerId = uint32_t;

// HTTP answers, and how many of them were 5xx.
struct Tally {
  uint64_t answers = 0;
  uint64_t errors = 0;

  double share() const {
    return answers == 0 ? 0 : static_cast<double>(errors) / static_cast<double>(answers);
  }
  Tally operator+(Tally other) const { return {answers + other.answers, errors + other.errors}; }
  void operator+=(Tally other) { *this = *this + other; }
};

namespace ending {
struct Unknown {};  // it was not our child, so Linux did not tell
struct Code {
  int code = 0;
};
struct Signal {
  int signal = 0;
  bool core_dumped = false;
};
struct Cancelled {};  // it was stopped before its process had been created
struct TimedOut {
  Duration allowed{};
  bool job = false;  // it had to finish in that time, not to get ready
};
struct FailedProbe {
  int times = 0;
  std::string reason;
};
struct MissedWatchdog {
  Duration allowed{};
};
struct TriggeredWatchdog {};
struct TooMuchMemory {
  uint64_t used = 0;
  uint64_t limit = 0;
};
struct LostListener {};
struct Migrated {  // a failure that format 1 of the saved state held only as words
  std::string words;
};
struct PortTaken {};     // behind the proxy, another process listens on its $PORT
struct Unresponsive {};  // an instance of the proxy takes no commands
struct TooManyErrors {   // of a whole release
  Tally fresh;
  Tally old;
};
struct OutOfMemory {  // the kernel killed it at `resources.memory`
  uint64_t limit = 0;
};
struct Unanswered {  // of a whole release; each tally has its requests, and those that got no answer
  Tally fresh;
  Tally old;
  Duration waited{};
};
}  // namespace ending

using Ending =
    std::variant<ending::Unknown, ending::Code, ending::Signal, StartError, ending::Cancelled,
                 ending::TimedOut, ending::FailedProbe, ending::MissedWatchdog, ending::TriggeredWatchdog,
                 ending::TooMuchMemory, ending::LostListener, ending::Migrated, ending::PortTaken,
                 ending::Unresponsive, ending::TooManyErrors, ending::OutOfMemory, ending::Unanswered>;

// Whether it is about a whole release, and not about one worker.
inline bool is_of_release(const Ending& how) {
  return std::holds_alternative<ending::TooManyErrors>(how) ||
         std::holds_alternative<ending::Unanswered>(how);
}

// What restarts are counted by in /metrics.
KUME_NAMED_ENUM(Cause, crash, exit, start_timeout, health, watchdog, memory, listener)

struct Exit {
  Ending how;
  WorkerId worker = 0;
  TimePoint at;
  bool daemonized = false;  // it exited early with success, and left processes behind
  std::vector<std::string> last_lines;
  std::string hint;  // the likely cause, for people only

  template <class E>
  bool is() const {
    return std::holds_alternative<E>(how);
  }
};

}  // namespace kume::core
