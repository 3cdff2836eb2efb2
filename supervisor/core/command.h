#pragma once

#include <map>
#include <optional>

#include "common/command.h"
#include "common/exit_status.h"
#include "core/exit.h"

// How a command ends.
namespace kume::core {

using CommandId = uint64_t;
inline constexpr CommandId kBoot = 0;  // in place of a command, for what starts without one
inline constexpr size_t kMaxCommands = 256;

// What a new configuration means for one service.
struct ServiceChange {
  std::string name;
  int workers = 0;
  bool added = false;
  bool removed = false;
  bool replaced = false;  // its workers run something else
  bool rescaled = false;
  bool retuned = false;  // settings that apply to running workers
  bool starts = false;   // added, or `autostart` was switched on, or a service that starts needs it
  bool stops = false;    // `autostart` was switched off

  bool is_any() const { return added || removed || replaced || rescaled || retuned || starts || stops; }
};

struct Failure {
  enum class Kind {
    // The command was refused, and has changed nothing.
    no_such_service,  // `service` is the pattern
    no_such_worker,
    no_such_signal,
    bad_worker_count,
    too_many_commands,
    shutting_down,
    bad_config,         // see `detail`
    state_dir_changed,  // from `detail`
    needs_prune,        // `detail` lists the services
    leaves_proxy,
    cannot_prepare,  // see `detail`
    not_upgraded,    // see `detail`
    cancelled_by_stop,
    cancelled_by_rollback,
    not_one_worker,
    all_stopped,
    rollback_under_way,
    // It was under way.
    interrupted_by_stop,
    interrupted_by_rollback,
    interrupted_by_shutdown,
    service_stopped,
    dependency_failed,  // `detail` names it
    job_failed,
    start_failed,
    scale_failed,
    release_failed,
  };
  Kind kind = Kind::no_such_service;
  std::string service;
  std::string detail;
  std::optional<Exit> exit;
  // After `release_failed`: the slots that serve the previous release, that serve at all, and that should.
  int restored = 0;
  int serving = 0;
  int wanted = 0;
  bool while_undoing = false;
};

// Where a `deploy` or a `rollback` goes.
struct Move {
  std::string link;  // empty for a rollback of services that have none
  std::string dir;
  std::string commit;
  std::string id;  // in the history
  // Its services. For a rollback, each has the generation that runs `dir` already, or 0.
  std::map<std::string, int> services;
};

// A generation that a command has tried to give a service.
struct Attempt {
  std::string service;
  int from = 0;
  int to = 0;
};

struct Outcome {
  Command command;
  std::vector<std::string> services;   // those that it was carried out on
  std::vector<ServiceChange> changes;  // of a reload
  bool settings_changed = false;       // likewise: the supervisor's own
  int signalled = 0;
  bool began = false;  // it got as far as its steps
  std::vector<Failure> failures;
  uint64_t connections_cut = 0;
  uint64_t work_lost = 0;
  std::optional<Move> move;
  std::vector<Attempt> attempts;  // in the order of its steps
};

ExitStatus exit_status(const Outcome& outcome);

}  // namespace kume::core
