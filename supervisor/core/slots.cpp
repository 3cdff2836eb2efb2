#include "core/slots.h"

#include <algorithm>

#include "core/deadlines.h"
#include "core/restart_policy.h"
#include "core/rollout.h"
#include "core/worker_phases.h"

namespace kume::core {
namespace {

std::optional<TimePoint> phase_deadline(const Worker& worker) {
  return std::visit(
      [](const auto& phase) -> std::optional<TimePoint> {
        if constexpr (requires { phase.deadline; }) return phase.deadline;
        return std::nullopt;
      },
      worker.phase);
}

bool is_due(const Worker& worker, TimePoint now) {
  return phase_deadline(worker).value_or(TimePoint::max()) <= now;
}

// Whether a worker that may not overlap can start. It does not wait for what a crash left behind.
bool is_vacated(const Slot& slot) {
  return std::ranges::all_of(slot.leaving, [](const Worker& worker) {
    const auto* exited = std::get_if<Exited>(&worker.phase);
    return exited != nullptr && !exited->planned;
  });
}

void count_restart(Service& service, int slot, std::optional<Cause> cause) {
  if (!cause) return;
  ++service.edit_slot(slot).restarts;
  ++service.edit_state().restarts[*cause];
}

void expire(Service& service, int index, TimePoint now) {
  const Slot& slot = service.slots()[index];
  if (const auto* backoff = std::get_if<Backoff>(&slot.restart); backoff != nullptr && backoff->until <= now)
    service.edit_slot(index).restart = RestartNow{};
  for (const Role role : {&Slot::current, &Slot::replacement}) {
    if (!(slot.*role) || !is_due(*(slot.*role), now)) continue;
    const Duration allowed = *phase_deadline(*(slot.*role)) - (slot.*role)->started;
    give_up_on(service, index, role, ending::TimedOut{allowed, service.policy().oneshot}, now);
  }
  for (size_t i = 0; i < slot.leaving.size(); ++i) {
    const bool due = is_due(slot.leaving[i], now);
    if (!due && (service.is_up() || !slot.leaving[i].is<WindingDown>())) continue;
    Worker& worker = service.edit_slot(index).leaving[i];
    if (worker.is<WindingDown>()) {
      drain(service, index, worker, now, due);
    } else if (worker.is<Draining>()) {
      send_stop_signal(service, index, worker, now);
    } else {
      auto* exited = std::get_if<Exited>(&worker.phase);
      exited != nullptr ? exited->deadline.reset() : void(worker.phase = Killed{});
      service.emit(index, worker.id, action::Kill{});
    }
  }
}

// Lets the replacement take over, or retires it if its generation is no longer wanted.
void promote(Service& service, int index, TimePoint now) {
  const Slot& slot = service.slots()[index];
  const int generation = generation_for(service, index);
  if (slot.replacement && slot.replacement->generation != generation)
    retire(service, index, &Slot::replacement, now);
  const bool trial = service.is_on_trial(generation) && slot.generation != generation;
  if (!trial && !slot.current && slot.generation != generation) {
    service.edit_slot(index).generation = generation;
    service.edit_slot(index).recent_failures.clear();
  }
  if (!slot.replacement) return;

  const auto proven = proven_at(service, index);
  if (!(proven && *proven <= now) && (trial || slot.current)) return;
  const std::optional<Cause> cause = slot.current ? slot.current->unhealthy : slot.restart_cause;
  retire(service, index, &Slot::current, now);
  Slot& changed = service.edit_slot(index);
  changed.current = std::exchange(changed.replacement, std::nullopt);
  if (std::exchange(changed.generation, generation) != generation) changed.recent_failures.clear();
  changed.restart = RestartNow{};
  changed.restart_cause.reset();
  if (changed.is_serving()) changed.first_try = FirstTry::succeeded;
  trial ? void(changed.failures = 0) : count_restart(service, index, cause);
}

bool is_replacing(const Service& service, int index) {
  const Slot& slot = service.slots()[index];
  if (slot.replacement) return true;
  if (service.policy().overlap) return false;
  if (!slot.current) return !is_vacated(slot);
  return slot.current->is<Starting>() && slot.current->generation == generation_for(service, index);
}

// Starts what the slot lacks: a replacement for an outdated worker, or a worker at all.
void fill(Service& service, int index, int& budget, TimePoint now) {
  const Slot& slot = service.slots()[index];
  const config::Policy& policy = service.policy();
  const int generation = generation_for(service, index);
  const bool active = service.state().mode == Mode::active;
  const bool trial = service.is_on_trial(generation) && slot.generation != generation;
  const bool due = std::holds_alternative<RestartNow>(slot.restart);
  const bool outdated = slot.current && (slot.current->generation != generation || slot.current->unhealthy ||
                                         slot.current->outdated);
  const bool canary = trial && index == 0;

  if (active && !policy.oneshot && !slot.replacement && (trial || (outdated && due)) &&
      (budget > 0 || canary)) {
    if (policy.overlap) {
      spawn(service, index, &Slot::replacement, generation, now);
      --budget;
    } else if (slot.current) {
      service.edit_slot(index).restart_cause = slot.current->unhealthy;
      retire(service, index, &Slot::current, now);
      --budget;
    }
  }
  if (slot.current || (!policy.overlap && (slot.replacement || !is_vacated(slot)))) return;
  if (trial && !policy.overlap) return spawn(service, index, &Slot::replacement, generation, now);
  if (!due || (!active && policy.oneshot)) return;

  const auto cause = std::exchange(service.edit_slot(index).restart_cause, std::nullopt);
  count_restart(service, index, cause);
  spawn(service, index, &Slot::current, slot.generation, now);
  // A worker that does short runs would never reach `min_uptime`, so its predecessor's whole run counts
  // instead. Not with a health probe, which would then begin too early.
  const bool recycled = cause == Cause::exit && slot.failures == 0 && slot.first_try == FirstTry::succeeded;
  std::get<Starting>(service.edit_slot(index).current->phase).proven =
      recycled && is_ready_by_uptime(service.spec()) && !policy.health;
}

// Queue workers that are all replaced at once are stopped with the canary's predecessor. Otherwise each would
// take another job meanwhile, and the rollout would last for two.
bool only_canary_runs(const Service& service) {
  const auto& rollout = service.state().rollout;
  return rollout && rollout->stage == Rollout::Stage::canary && rollout->kind == Rollout::Kind::judged &&
         !service.policy().overlap && service.spec().process.listen.empty() &&
         service.policy().batch == config::Batch{100, true};
}

bool has_ended(const Service& service) {
  if (service.state().mode != Mode::active || service.is_scheduled() || service.state().rollout) return false;
  return service.wanted() > 0 &&
         std::all_of(
             service.slots().begin(), service.slots().begin() + service.wanted(), [](const Slot& slot) {
               return !slot.current && !slot.replacement && std::holds_alternative<NoRestart>(slot.restart);
             });
}

}  // namespace

void reconcile(Service& service, TimePoint now) {
  service.fit_slots();
  const int serving = service.is_up() ? service.wanted() : 0;
  for (int i = 0; i < service.slot_count(); ++i) expire(service, i, now);
  for (int i = 0; i < service.slot_count(); ++i) {
    const bool wanted =
        i < serving && !service.slots()[i].is_stopped() && (i == 0 || !only_canary_runs(service));
    if (!wanted) retire(service, i, &Slot::current, now);
    if (!wanted && (i >= serving || !service.is_on_trial(generation_for(service, i))))
      retire(service, i, &Slot::replacement, now);
  }
  do {
    int budget = batch_size(service);
    for (int i = 0; i < serving; ++i) {
      promote(service, i, now);
      budget -= is_replacing(service, i) ? 1 : 0;
    }
    for (int i = 0; i < (only_canary_runs(service) ? std::min(serving, 1) : serving); ++i)
      fill(service, i, budget, now);
  } while (advance_rollout(service, now));

  if (has_ended(service)) {
    service.edit_state().mode = Mode::ended;
    service.report(report::ServiceEnded{});
  }
  const auto is_unused = [&](const auto& entry) { return !service.uses(entry.first); };
  if (std::ranges::any_of(service.state().other_specs, is_unused))
    std::erase_if(service.edit_state().other_specs, is_unused);
}

std::optional<TimePoint> deadline_of(const Service& service) {
  std::optional<TimePoint> soonest;
  for (const Slot& slot : service.slots()) {
    for_each_worker(slot, [&](const Worker& worker) { soonest = earlier(soonest, phase_deadline(worker)); });
    if (const auto* backoff = std::get_if<Backoff>(&slot.restart)) soonest = earlier(soonest, backoff->until);
  }
  const auto& rollout = service.state().rollout;
  const auto& probation = service.state().probation;
  if (probation && !(rollout && rollout->suspicion)) soonest = earlier(soonest, probation_end(service));
  return rollout && rollout->stage == Rollout::Stage::canary ? earlier(soonest, proven_at(service, 0))
                                                             : soonest;
}

}  // namespace kume::core
