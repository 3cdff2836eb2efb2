#pragma once

#include <list>

#include "core/planner.h"
#include "core/reload.h"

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

// What of an operation must be saved again.
enum class OperationChange { progress, whole, ended };

// The commands that are under way or waiting. One waits for earlier ones that touch the same services, unless
// they are stalled by a drain or a probation; a reload or an upgrade touches them all. `stop` and `rollback`
// never wait, and cancel those that do.
class Commands {
 public:
  Commands(Services& services, Outbox& outbox) : services_(services), outbox_(outbox) {}

  // The supervisor's own part of the configuration, as last applied.
  const config::Config& settings() const { return settings_; }
  void set_settings(config::Config config);
  bool empty() const { return queue_.empty(); }
  const Operation* find(CommandId id) const;
  CommandId last_id() const { return queue_.empty() ? kBoot : queue_.back().id; }
  bool touches(const std::string& service) const;
  bool holds(const std::string& service, int generation) const;
  // Of the deploys and rollbacks that have not ended.
  std::set<std::string> move_ids() const;

  void restore(Operation operation);
  // For any but `signal` and `shutdown`.
  void submit(CommandId id, Command command, std::optional<Move> move = {});
  void on_config_loaded(const event::ConfigLoaded& loaded);
  void on_prepared(const event::Prepared& prepared);
  void on_upgrade_failed(const event::UpgradeFailed& failed);
  void abort_all();

  // Call it whenever the services have been reconciled. `busy` are services that no command but `stop` may
  // touch yet. True if anything moved on.
  bool advance(const std::set<std::string>& busy);
  std::map<CommandId, OperationChange> take_changes() { return std::exchange(changes_, {}); }
  bool take_settings_changed() { return std::exchange(settings_changed_, false); }

 private:
  enum class Stage { queued, waiting, preparing, running, finished };
  struct Entry : Operation {
    Stage stage = Stage::queued;
    bool stalled = false;                 // it waits, but only for a drain or a probation
    bool compared = false;                // a reload: `outcome.changes` is known
    std::vector<Difference> differences;  // of a reload, until its steps are made

    Command::Verb verb() const { return outcome.command.verb; }
    bool is_on(const std::string& service) const { return !touches || touches->contains(service); }
    bool changes(const std::string& service) const;
    bool meets(const Entry& other) const;
  };

  Entry* preparing(CommandId id);
  bool only_awaits_jobs(const Entry& entry) const;
  bool can_overtake(const Entry& entry, const Entry& other) const;
  // It sets `stalled`.
  bool must_wait(Entry& entry, const std::set<std::string>& busy) const;
  void make_way_for(const Entry& entry);
  Result<Planned, Failure> plan(const Entry& entry, const std::vector<std::string>& names);
  void conclude(Entry& entry, const std::vector<Failure>& failures);
  void begin(Entry& entry);
  void prepare(Entry& entry, action::Prepare request);
  void run(Entry& entry);
  void release_generations(Entry& entry);
  void finish(Entry& entry, std::vector<Failure> failures = {});
  uint64_t total(const Entry& entry, uint64_t ServiceState::* counter) const;

  Services& services_;
  Outbox& outbox_;
  config::Config settings_;
  bool settings_changed_ = false;
  std::list<Entry> queue_;
  std::map<CommandId, OperationChange> changes_;
};

}  // namespace kume::core
