#pragma once

#include <list>

#include "core/reload.h"

// A command in the queue, and when it is its turn.
namespace kume::core {

// A command whose steps have begun. This much of it is saved.
struct Operation {
  CommandId id = 0;
  Outcome outcome;                               // so far; the counts of losses are those at its start
  std::optional<std::set<std::string>> touches;  // unset for every service
  std::map<std::string, std::set<int>> holds;    // generations that its steps may need, for undoing too
  std::optional<config::Config> settings;        // a reload's, to keep if it succeeds
  Plan plan;
  bool concluded = false;
};

struct QueuedCommand : Operation {
  enum class Stage { queued, waiting, preparing, running, finished };
  Stage stage = Stage::queued;
  bool stalled = false;                 // it waits, but only for a drain or a probation
  bool compared = false;                // a reload: `outcome.changes` is known
  std::vector<Difference> differences;  // of a reload, until its steps are made

  Command::Verb verb() const { return outcome.command.verb; }
  // A rollback, or a stop of whole services. It never waits, and cancels the commands in its way.
  bool is_urgent() const {
    return verb() == Command::Verb::rollback || (verb() == Command::Verb::stop && !outcome.command.slot);
  }
  bool is_on(const std::string& service) const { return !touches || touches->contains(service); }
  // The same, but narrowed for a reload that has been compared.
  bool changes(const std::string& service) const;
  bool meets(const QueuedCommand& other) const;
};

// One waits for others that touch the same services, unless those are stalled by a drain or a probation; a
// reload or an upgrade touches them all. `busy` are services that no command may touch yet. It sets
// `entry.stalled`.
bool must_wait(QueuedCommand& entry, const std::list<QueuedCommand>& queue, const Services& services,
               const std::set<std::string>& busy);

}  // namespace kume::core
