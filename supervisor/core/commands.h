#pragma once

#include "core/planner.h"
#include "core/queued_command.h"

namespace kume::core {

// What of an operation must be saved again.
enum class OperationChange { progress, whole, ended };

// The commands that are under way or waiting.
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
  using Entry = QueuedCommand;
  using Stage = Entry::Stage;

  Entry* preparing(CommandId id);
  void make_way_for(const Entry& entry);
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
