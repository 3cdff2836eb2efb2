#include "core/commands.h"

#include <algorithm>

namespace kume::core {

using Kind = Failure::Kind;
using Verb = Command::Verb;

ExitStatus exit_status(const Outcome& outcome) {
  if (outcome.failures.empty()) {
    const bool promises_no_loss =
        outcome.command.verb == Verb::restart || outcome.command.verb == Verb::reload;
    return promises_no_loss && outcome.work_lost > 0 ? ExitStatus::done_with_losses : ExitStatus::ok;
  }
  constexpr Kind kBadInput[] = {Kind::no_such_service, Kind::no_such_signal, Kind::bad_worker_count,
                                Kind::bad_config, Kind::state_dir_changed};
  return std::ranges::count(kBadInput, outcome.failures[0].kind) > 0 ? ExitStatus::bad_input
                                                                     : ExitStatus::failed;
}

bool Commands::Entry::meets(const Entry& other) const {
  return !touches ||
         std::ranges::any_of(*touches, [&](const std::string& name) { return other.is_on(name); });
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
    return held != entry.holds.end() && held->second.contains(generation);
  });
}

void Commands::restore(Operation operation) {
  changes_[operation.id] = OperationChange::whole;
  queue_.push_back({std::move(operation), Stage::running});
}

void Commands::submit(CommandId id, Command command) {
  Entry entry{{id, {std::move(command)}}};
  const Verb verb = entry.verb();
  if (services_.exit_status()) return finish(entry, {{Kind::shutting_down}});
  if (verb != Verb::reload && verb != Verb::upgrade) {
    const auto names = select(services_, entry.outcome.command);
    if (!names) return finish(entry, {names.error()});
    const bool starts = verb == Verb::start || verb == Verb::restart;
    const auto touched = starts ? services_.with_stopped_dependencies(*names) : *names;
    entry.touches.emplace(touched.begin(), touched.end());
  }
  if (verb != Verb::stop && queue_.size() >= kMaxCommands) return finish(entry, {{Kind::too_many_commands}});
  for (Entry& before : queue_) {
    // A later save takes over from an earlier one, however far that has come.
    const Command& earlier = before.outcome.command;
    if (entry.outcome.command.watched && earlier.watched &&
        earlier.services == entry.outcome.command.services)
      finish(before);
    if (verb != Verb::stop || before.verb() == Verb::stop || !before.touches || !before.meets(entry))
      continue;
    if (before.stage != Stage::running) {
      finish(before, {{Kind::cancelled_by_stop}});
      continue;
    }
    cut_short(before.plan, Kind::interrupted_by_stop);
    changes_[before.id] = OperationChange::whole;
  }
  queue_.push_back(std::move(entry));
}

bool Commands::only_awaits_jobs(const Entry& entry) const {
  return (entry.verb() == Verb::start || entry.verb() == Verb::restart) && entry.plan.is_at_last_step() &&
         std::ranges::all_of(*entry.touches, [&](const std::string& name) {
           const Service* service = services_.find(name);
           return service == nullptr || service->policy().oneshot;
         });
}

bool Commands::must_wait(const Entry& entry, const std::set<std::string>& busy) const {
  if (entry.verb() == Verb::stop || entry.outcome.command.dry_run) return false;
  for (const Entry& before : queue_) {
    if (&before == &entry) break;
    // A job may run for hours, and only its client has any use for the end.
    if (before.meets(entry) && (entry.touches || !only_awaits_jobs(before))) return true;
  }
  // A rollout or a stop may have no command here, if an earlier version of Kume began it.
  return std::ranges::any_of(services_.all(), [&](const auto& named) {
    const auto& [name, service] = named;
    const bool takes_over = entry.outcome.command.watched && service.is_in_watched_rollout();
    return entry.is_on(name) &&
           ((busy.contains(name) && entry.verb() != Verb::upgrade) ||
            (service.state().rollout && !takes_over) || (service.is_down() && service.has_processes()));
  });
}

bool Commands::advance(const std::set<std::string>& busy) {
  const auto drop_finished = [this] {
    return queue_.remove_if([](const Entry& entry) { return entry.stage == Stage::finished; }) > 0;
  };
  bool moved = drop_finished();
  for (Entry& entry : queue_) {
    if (entry.stage <= Stage::waiting && !must_wait(entry, busy)) {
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
      if (entry.plan.has_finished()) finish(entry, entry.plan.progress.failures);
    }
    // Each plan must see the services reconciled.
    if (entry.stage == Stage::finished || services_.needs_reconciling()) break;
  }
  return drop_finished() || moved;
}

void Commands::begin(Entry& entry) {
  const Command& command = entry.outcome.command;
  const auto names = select(services_, command);  // again, as a reload may have come between
  if (!names) return finish(entry, {names.error()});
  entry.stage = Stage::preparing;
  Planned planned{*names};
  switch (command.verb) {
    case Verb::reload:
      return void(outbox_.actions.emplace_back(action::LoadConfig{entry.id}));
    case Verb::upgrade:
      return void(outbox_.actions.emplace_back(action::Upgrade{entry.id}));
    case Verb::start:
      planned = plan_start(services_, *names, command.all);
      break;
    case Verb::restart:
      if (command.watched && services_.at(names->front()).is_down()) return finish(entry);
      planned = plan_restart(services_, *names, command.watched);
      break;
    case Verb::stop:
      planned.steps = {{task::Stop{*names, true}}};
      break;
    case Verb::scale:
      if (command.number < 0 || command.number > config::kMaxWorkers)
        return finish(entry, {{Kind::bad_worker_count}});
      for (const std::string& name : *names) planned.steps.push_back({task::Scale{name, command.number}});
      break;
    case Verb::signal:
    case Verb::shutdown:
      break;  // these never queue
  }
  entry.outcome.services = std::move(planned.services);
  entry.plan.steps = std::move(planned.steps);
  entry.holds = std::move(planned.kept);
  planned.generations.empty() ? run(entry) : prepare(entry, {entry.id, std::move(planned.generations)});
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
  std::string removed;
  for (const ServiceChange& change : entry->differences) {
    if (change.is_any()) outcome.changes.push_back(change);
    if (change.removed && change.name != config::kProxyService)
      removed += (removed.empty() ? "" : ", ") + change.name;
  }
  if (!outcome.command.prune && !removed.empty()) return finish(*entry, {{Kind::needs_prune, "", removed}});

  if (const Difference* leaving = find_leaving_proxy(services_, entry->differences))
    return finish(*entry, {{Kind::leaves_proxy, leaving->name}});

  action::Prepare request{entry->id, {}, *loaded.config, outcome.command.dry_run};
  for (Difference& difference : entry->differences) {
    if (!difference.needs_generation()) continue;
    if (!request.dry_run) {
      difference.generation = difference.added ? 1 : reserve_generation(services_.edit(difference.name));
      if (!difference.added)
        entry->holds[difference.name].insert(services_.at(difference.name).state().generation);
    }
    request.generations.push_back({difference.spec, difference.generation});
  }
  prepare(*entry, std::move(request));
}

void Commands::prepare(Entry& entry, action::Prepare request) {
  for (const auto& [spec, number] : request.generations) entry.holds[spec.name].insert(number);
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

void Commands::finish(Entry& entry, std::vector<Failure> failures) {
  if (std::exchange(entry.stage, Stage::finished) == Stage::finished) return;
  Outcome outcome = entry.outcome;
  outcome.failures = std::move(failures);
  if (outcome.began) {
    const auto since = [&](uint64_t before, auto counter) {
      return std::max(total(entry, counter), before) - before;
    };
    outcome.connections_cut = since(outcome.connections_cut, &ServiceState::connections_cut);
    outcome.work_lost = since(outcome.work_lost, &ServiceState::work_lost);
    changes_[entry.id] = OperationChange::ended;
  }
  if (entry.settings && !outcome.command.dry_run) {
    outcome.failures.empty() ? set_settings(*entry.settings)
                             : void(outbox_.actions.emplace_back(action::RestoreSettings{}));
  }
  for (const auto& [name, generations] : std::exchange(entry.holds, {})) services_.touch(name);
  outbox_.actions.emplace_back(action::Finish{entry.id, std::move(outcome)});
}

// Over the services that the command touches.
uint64_t Commands::total(const Entry& entry, uint64_t ServiceState::* counter) const {
  uint64_t sum = 0;
  for (const auto& [name, service] : services_.all()) sum += entry.is_on(name) ? service.state().*counter : 0;
  return sum;
}

}  // namespace kume::core
