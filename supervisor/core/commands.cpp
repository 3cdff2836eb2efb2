#include "core/commands.h"

#include <algorithm>

namespace kume::core {

using Kind = Failure::Kind;
using Verb = Command::Verb;

namespace {

// The workers' last lines, and what serves in the end, are known only after the failure itself.
void complete(Failure& failure, const Services& services) {
  const Service* service = failure.kind == Kind::release_failed ? services.find(failure.service) : nullptr;
  if (service == nullptr) return;
  const ServiceState& state = service->state();
  if (state.rejection && failure.exit && state.rejection->exit.worker == failure.exit->worker)
    failure.exit = state.rejection->exit;
  failure.wanted = service->wanted();
  for (const Slot& slot : service->slots()) {
    failure.serving += slot.is_serving() ? 1 : 0;
    failure.restored += slot.is_serving() && slot.current->generation == state.generation ? 1 : 0;
  }
}

Result<std::vector<std::string>, Failure> services_of(const Outcome& outcome, const Services& services) {
  if (!outcome.move) return select(services, outcome.command);
  std::vector<std::string> names;
  for (const Service* service : services.in_order()) {
    if (outcome.move->services.contains(service->name())) names.push_back(service->name());
  }
  return names;
}

}  // namespace

ExitStatus exit_status(const Outcome& outcome) {
  if (outcome.failures.empty()) {
    const bool promises_no_loss =
        outcome.command.verb == Verb::restart || outcome.command.verb == Verb::reload || outcome.move;
    return promises_no_loss && outcome.work_lost > 0 ? ExitStatus::done_with_losses : ExitStatus::ok;
  }
  constexpr Kind kBadInput[] = {Kind::no_such_service, Kind::no_such_signal,    Kind::bad_worker_count,
                                Kind::bad_config,      Kind::state_dir_changed, Kind::not_one_worker};
  return std::ranges::count(kBadInput, outcome.failures[0].kind) > 0 ? ExitStatus::bad_input
                                                                     : ExitStatus::failed;
}

void Commands::set_settings(config::Config config) {
  settings_ = std::move(config);
  settings_changed_ = true;
}

const Operation* Commands::find(CommandId id) const {
  const auto found = std::ranges::find(queue_, id, &Entry::id);
  return found != queue_.end() ? &*found : nullptr;
}

bool Commands::touches(const std::string& service) const {
  return std::ranges::any_of(queue_, [&](const Entry& entry) { return entry.is_on(service); });
}

bool Commands::holds(const std::string& service, int generation) const {
  return std::ranges::any_of(queue_, [&](const Entry& entry) {
    const auto held = entry.holds.find(service);
    if (held == entry.holds.end()) return false;
    // A command that has been overtaken goes on with the generation that the service has now.
    const Service* found = services_.find(service);
    return held->second.contains(generation) || (found != nullptr && found->state().generation == generation);
  });
}

std::set<std::string> Commands::move_ids() const {
  std::set<std::string> ids;
  for (const Entry& entry : queue_) {
    if (entry.outcome.move) ids.insert(entry.outcome.move->id);
  }
  return ids;
}

void Commands::restore(Operation operation) {
  changes_[operation.id] = OperationChange::whole;
  // The previous supervisor may have died before it had written the conclusion down.
  operation.concluded = operation.concluded && !operation.outcome.move;
  const bool reload = operation.outcome.command.verb == Verb::reload;
  queue_.push_back({std::move(operation), Stage::running, false, reload});
}

void Commands::submit(CommandId id, Command command, std::optional<Move> move) {
  Entry entry{{id, {.command = std::move(command), .move = std::move(move)}}};
  const Verb verb = entry.verb();
  if (services_.exit_status()) return finish(entry, {{Kind::shutting_down}});
  if (verb != Verb::reload && verb != Verb::upgrade) {
    const auto names = services_of(entry.outcome, services_);
    if (!names) return finish(entry, {names.error()});
    const bool starts = verb == Verb::start || verb == Verb::restart;
    const auto touched = starts ? services_.with_stopped_dependencies(*names) : *names;
    entry.touches.emplace(touched.begin(), touched.end());
    if (verb == Verb::restart && entry.outcome.command.all) {
      for (std::string& name : scheduled_services(services_)) entry.touches->insert(std::move(name));
    }
  }
  // A second one was most likely meant as the same, and not as a step further back.
  const auto is_rollback = [&](const Entry& other) {
    return other.verb() == Verb::rollback && !other.concluded && !other.outcome.command.dry_run &&
           other.meets(entry);
  };
  if (verb == Verb::rollback && std::ranges::any_of(queue_, is_rollback))
    return finish(entry, {{Kind::rollback_under_way}});
  if (!entry.is_urgent() && queue_.size() >= kMaxCommands) return finish(entry, {{Kind::too_many_commands}});
  if (entry.is_urgent()) make_way_for(entry);
  // A later save takes over from an earlier one, however far that has come.
  for (Entry& before : queue_) {
    if (entry.outcome.command.watched && before.outcome.command.watched && before.touches == entry.touches)
      finish(before);
  }
  queue_.push_back(std::move(entry));
}

void Commands::make_way_for(const Entry& entry) {
  const bool rollback = entry.verb() == Verb::rollback;
  const auto is_affected = [&](const task::Roll& roll) {
    return std::ranges::any_of(roll.targets,
                               [&](const Target& target) { return entry.is_on(target.service); });
  };
  for (Entry& before : queue_) {
    if (before.verb() == Verb::stop || before.verb() == Verb::rollback || before.outcome.command.dry_run)
      continue;
    // A reload is in a rollback's way only if it may yet roll these services out.
    const bool may_roll = before.verb() == Verb::reload && (before.stage == Stage::preparing ||
                                                            before.plan.has_ahead<task::Roll>(is_affected));
    if (before.touches ? !before.meets(entry) : !(rollback && may_roll)) continue;
    if (before.stage != Stage::running) {
      if (!rollback || before.verb() != Verb::scale)
        finish(before, {{rollback ? Kind::cancelled_by_rollback : Kind::cancelled_by_stop}});
      continue;
    }
    if (!rollback) {
      cut_short(before.plan, Kind::interrupted_by_stop);
    } else if (before.verb() != Verb::scale) {
      interrupt(before.plan, {Kind::interrupted_by_rollback});
      conclude(before, before.plan.progress.failures);
    }
    changes_[before.id] = OperationChange::whole;
  }
}

bool Commands::advance(const std::set<std::string>& busy) {
  const auto drop_finished = [this] {
    return queue_.remove_if([](const Entry& entry) { return entry.stage == Stage::finished; }) > 0;
  };
  bool moved = drop_finished();
  for (Entry& entry : queue_) {
    if (entry.stage <= Stage::waiting && !must_wait(entry, queue_, services_, busy)) {
      begin(entry);
      moved = true;
    } else if (entry.stage == Stage::queued && !moved) {
      entry.stage = Stage::waiting;
      outbox_.actions.emplace_back(action::TellWaiting{entry.id});
    }
    if (entry.stage == Stage::running) {
      const bool was_undoing = entry.plan.progress.undoing;
      if (core::advance(entry.plan, services_)) {
        moved = true;
        changes_.try_emplace(entry.id, OperationChange::progress);
        if (entry.plan.progress.undoing != was_undoing) changes_[entry.id] = OperationChange::whole;
      }
      const Progress& progress = entry.plan.progress;
      if (progress.undoing || entry.plan.is_settled()) conclude(entry, progress.failures);
      if (entry.plan.is_settled()) release_generations(entry);
      if (entry.plan.has_finished()) finish(entry, progress.failures);
    }
    // Each plan must see the services reconciled.
    if (entry.stage == Stage::finished || services_.needs_reconciling()) break;
  }
  return drop_finished() || moved;
}

void Commands::begin(Entry& entry) {
  entry.stage = Stage::preparing;
  entry.compared = false;
  if (entry.verb() == Verb::reload) return void(outbox_.actions.emplace_back(action::LoadConfig{entry.id}));
  if (entry.verb() == Verb::upgrade) return void(outbox_.actions.emplace_back(action::Upgrade{entry.id}));
  auto names = services_of(entry.outcome, services_);  // again, as a reload may have come between
  if (!names) return finish(entry, {names.error()});
  // A rollback that a deploy has overtaken can no longer be undone.
  for (Entry& other : queue_) {
    if (entry.verb() != Verb::deploy || entry.outcome.command.dry_run || other.verb() != Verb::rollback ||
        other.stage != Stage::running || !other.meets(entry))
      continue;
    for (Step& step : other.plan.steps) step.undo.clear();
    conclude(other, other.plan.progress.failures);
  }
  // A rollback does not wait for a reload, which may yet remove these.
  for (const Entry& other : queue_) {
    if (entry.verb() != Verb::rollback || other.stage != Stage::running || other.plan.is_settled()) continue;
    for (const ServiceChange& change : other.outcome.changes) {
      if (change.added || change.removed) std::erase(*names, change.name);
    }
  }
  auto planned = plan_command(services_, entry.outcome, *names);
  if (!planned) return finish(entry, {planned.error()});
  Outcome& outcome = entry.outcome;
  outcome.services = std::move(planned->services);
  outcome.attempts = std::move(planned->attempts);
  entry.plan = std::move(planned->plan);
  entry.holds = std::move(planned->kept);
  const bool moves = outcome.move && !outcome.move->link.empty();
  if (planned->generations.empty() && !moves) return run(entry);
  prepare(entry, {entry.id, std::move(planned->generations), std::nullopt, outcome.command.dry_run,
                  moves ? std::optional(outcome) : std::nullopt});
}

Commands::Entry* Commands::preparing(CommandId id) {
  const auto found = std::ranges::find(queue_, id, &Entry::id);
  return found != queue_.end() && found->stage == Stage::preparing ? &*found : nullptr;
}

void Commands::on_config_loaded(const event::ConfigLoaded& loaded) {
  Entry* entry = preparing(loaded.id);
  if (entry == nullptr) return;
  if (!loaded.config) return finish(*entry, {{Kind::bad_config, "", loaded.config.error().message}});
  if (loaded.config->state_dir != settings_.state_dir)
    return finish(*entry, {{Kind::state_dir_changed, "", settings_.state_dir}});
  Outcome& outcome = entry->outcome;
  entry->settings = *loaded.config;
  entry->differences = compare(services_, std::exchange(entry->settings->services, {}), loaded.outdated);
  outcome.settings_changed = *entry->settings != settings_;
  outcome.changes.clear();
  std::string removed;
  for (const ServiceChange& change : entry->differences) {
    if (change.is_any()) outcome.changes.push_back(change);
    if (change.removed && !config::is_built_in(change.name))
      removed += (removed.empty() ? "" : ", ") + change.name;
  }
  if (!outcome.command.prune && !removed.empty()) return finish(*entry, {{Kind::needs_prune, "", removed}});

  if (const Difference* leaving = find_leaving_proxy(services_, entry->differences))
    return finish(*entry, {{Kind::leaves_proxy, leaving->name}});

  entry->compared = true;
  if (must_wait(*entry, queue_, services_, {})) {
    entry->settings.reset();
    entry->stage = Stage::queued;
    return;
  }

  action::Prepare request{entry->id, {}, *loaded.config, outcome.command.dry_run};
  for (Difference& difference : entry->differences) {
    if (!difference.needs_generation()) continue;
    if (!request.dry_run) {
      difference.generation = difference.added ? 1 : reserve_generation(services_.edit(difference.name));
      const int before = difference.added ? 0 : services_.at(difference.name).state().generation;
      if (!difference.added) entry->holds[difference.name].insert(before);
      outcome.attempts.push_back({difference.name, before, difference.generation});
    }
    request.generations.push_back({difference.spec, difference.generation});
  }
  prepare(*entry, std::move(request));
}

void Commands::prepare(Entry& entry, action::Prepare request) {
  for (const Generation& each : request.generations) entry.holds[each.spec.name].insert(each.number);
  outbox_.actions.emplace_back(std::move(request));
}

void Commands::on_prepared(const event::Prepared& prepared) {
  for (const Generation& generation : prepared.generations) services_.touch(generation.spec.name);
  Entry* entry = preparing(prepared.id);
  if (entry == nullptr) return;
  const bool reload = entry->verb() == Verb::reload;
  if (!entry->outcome.command.dry_run && (!reload || prepared.refusal)) apply_prepared(services_, prepared);
  if (const auto& refusal = prepared.refusal) {
    const Kind kind = refusal->bad_config ? Kind::bad_config : Kind::cannot_prepare;
    return finish(*entry, {{kind, refusal->service, refusal->error.message}});
  }
  if (entry->outcome.command.dry_run) return finish(*entry);
  for (size_t i = 0; reload && i < prepared.generations.size(); ++i) {
    const auto& [spec, number, likeness] = prepared.generations[i];
    if (services_.find(spec.name) != nullptr) note_likeness(services_.edit(spec.name), number, likeness);
  }
  if (reload) entry->plan.steps = reload_steps(services_, std::exchange(entry->differences, {}));
  run(*entry);
}

void Commands::on_upgrade_failed(const event::UpgradeFailed& failed) {
  for (Entry& entry : queue_) {
    if (entry.id == failed.id || (failed.clients_dismissed && entry.stage <= Stage::waiting))
      finish(entry, {{Kind::not_upgraded, "", failed.reason}});
  }
}

void Commands::abort_all() {
  for (Entry& entry : queue_) finish(entry, {{Kind::interrupted_by_shutdown}});
}

void Commands::run(Entry& entry) {
  entry.stage = Stage::running;
  entry.outcome.began = true;
  outbox_.actions.emplace_back(action::Began{entry.id, entry.touches});
  entry.outcome.connections_cut = total(entry, &ServiceState::connections_cut);
  entry.outcome.work_lost = total(entry, &ServiceState::work_lost);
  changes_[entry.id] = OperationChange::whole;
}

void Commands::conclude(Entry& entry, const std::vector<Failure>& failures) {
  if (entry.outcome.command.dry_run || std::exchange(entry.concluded, true)) return;
  if (entry.outcome.began) changes_[entry.id] = OperationChange::whole;
  if (entry.settings && failures.empty()) set_settings(*std::exchange(entry.settings, std::nullopt));
  if (entry.outcome.command.watched) return;  // a save is no release
  if (entry.outcome.attempts.empty() && !(entry.outcome.move && entry.stage >= Stage::preparing)) return;
  Outcome outcome = entry.outcome;
  outcome.failures = failures;
  outbox_.actions.emplace_back(action::Conclude{entry.id, std::move(outcome)});
}

void Commands::release_generations(Entry& entry) {
  for (const auto& [name, generations] : std::exchange(entry.holds, {})) services_.touch(name);
}

void Commands::finish(Entry& entry, std::vector<Failure> failures) {
  if (entry.stage == Stage::finished) return;
  conclude(entry, failures);
  entry.stage = Stage::finished;
  Outcome outcome = entry.outcome;
  outcome.failures = std::move(failures);
  for (Failure& failure : outcome.failures) complete(failure, services_);
  if (outcome.began) {
    const auto since = [&](uint64_t before, auto counter) {
      return std::max(total(entry, counter), before) - before;
    };
    outcome.connections_cut = since(outcome.connections_cut, &ServiceState::connections_cut);
    outcome.work_lost = since(outcome.work_lost, &ServiceState::work_lost);
    changes_[entry.id] = OperationChange::ended;
  }
  if (entry.settings && !outcome.command.dry_run)
    outbox_.actions.emplace_back(action::RestoreSettings{entry.id});
  release_generations(entry);
  outbox_.actions.emplace_back(action::Finish{entry.id, std::move(outcome)});
}

// Over the services that the command touches.
uint64_t Commands::total(const Entry& entry, uint64_t ServiceState::* counter) const {
  uint64_t sum = 0;
  for (const auto& [name, service] : services_.all()) sum += entry.is_on(name) ? service.state().*counter : 0;
  return sum;
}

}  // namespace kume::core
