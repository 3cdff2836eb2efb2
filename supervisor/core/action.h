#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/state.h"

// What the lifecycle asks for. The answers come back as calls on `Service`.
namespace kume::core {

struct Spawn {  // answered by `ready` or `exited`
  int generation = 0;
};
struct Drain {};   // make it accept no more; answered by `drained`
struct Signal {};  // send its stop signal
struct Kill {};    // SIGKILL for it and its descendants
struct Sweep {};   // stop its descendants; answered by `last_words` and `gone`

// Something to tell the operator.
struct Report {
  enum class Kind {
    ready,
    exit,   // ended by itself, with success
    crash,  // any failure
    crash_loop,
    stopped,  // ended as asked
    unhealthy,
    rollout_started,
    rollout_done,
    rollout_failed,
    ended,
    skipped,
  };
  Kind kind = Kind::ready;
  std::string detail;
};

struct Action {
  std::string service;
  int slot = -1;        // unset for a report on the whole service
  WorkerId worker = 0;  // likewise
  std::variant<Spawn, Drain, Signal, Kill, Sweep, Report> what;
};

// What all the services of a cluster share.
struct Outbox {
  WorkerId next_id = 1;
  std::vector<Action> actions;
};

}  // namespace kume::core
