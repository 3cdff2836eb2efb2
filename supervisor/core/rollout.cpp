#include "core/rollout.h"

#include <algorithm>

namespace kume::core {
namespace {

// Two releases' answers are compared for this long at most. If only the new one has answered by then, it
// goes.
constexpr Duration kComparison = std::chrono::seconds(30);

template <class Holds>
bool every_slot(const Service& service, const Holds& holds) {
  return std::all_of(service.slots().begin(), service.slots().begin() + service.wanted_slots(), holds);
}

// A slot that cannot be restored goes on trying, but the rollout is over.
bool is_rolled_back(const Service& service) {
  const ServiceState& state = service.state();
  return every_slot(service, [&](const Slot& slot) {
    const bool restored = slot.is_serving() && slot.current->generation == state.generation;
    const bool failing = slot.failures > 1 && slot.last_exit &&
                         (!state.rejection || slot.last_exit->at > state.rejection->exit.at);
    return restored || failing || !std::holds_alternative<RestartNow>(slot.restart);
  });
}

// An old proxy stays for as long as any service's stream does, so nothing waits for it.
bool have_others_left(const Service& service) {
  const auto is_accepted = [&](const Worker& worker) {
    return worker.generation == service.state().generation;
  };
  return service.name() == config::kProxyService || every_slot(service, [&](const Slot& slot) {
           return std::ranges::all_of(slot.leaving, is_accepted);
         });
}

void end_rollout(Service& service) {
  const Rollout rollout = *std::exchange(service.edit_state().rollout, std::nullopt);
  if (rollout.stage != Rollout::Stage::draining) return;
  if (rollout.kind == Rollout::Kind::back) return service.report(report::RolledBack{rollout.target});
  ++service.edit_state().rollouts_done;
  service.report(report::RolloutDone{rollout.target});
}

// The accepted generation becomes the one to go back to, unless the new one is the same release.
void accept(Service& service, int generation, Rollout::Kind kind) {
  ServiceState& state = service.edit_state();
  const auto found = state.likeness.find(generation);
  const Likeness likeness = found != state.likeness.end() ? found->second : Likeness::other_release;
  std::erase_if(state.likeness, [&](const auto& each) { return each.first <= generation; });
  if (kind == Rollout::Kind::watched) state.probation.reset();
  if (kind == Rollout::Kind::back || likeness != Likeness::same_release) {
    const bool can_return = kind != Rollout::Kind::back && likeness == Likeness::other_release &&
                            service.may_spawn(state.generation);
    state.previous = can_return ? state.generation : 0;
    state.probation.reset();
  }
  state.generation = generation;
}

void begin_probation(Service& service, TimePoint now) {
  ServiceState& state = service.edit_state();
  state.probation = {state.generation, now + service.policy().probation, service.evidence().old()};
}

void set_rejection(Service& service, int generation, const Exit& exit) {
  ServiceState& state = service.edit_state();
  const bool going_back = state.rollout->kind == Rollout::Kind::back && generation == state.rollout->target;
  state.rejection = {exit, generation, state.rollout->in_reload, going_back};
  ++state.rollouts_failed;
  service.report(
      report::RolloutFailed{generation, exit.how, generation == state.generation ? state.previous : 0});
}

}  // namespace

void begin_rollout(Service& service, int generation, Rollout::Kind kind, bool in_reload) {
  ServiceState& state = service.edit_state();
  if (state.rollout && state.rollout->suspicion && generation == state.rollout->target) {
    state.rollout->suspicion.reset();
    state.rollout->stage = Rollout::Stage::replacing;
  }
  if (kind == Rollout::Kind::back && service.is_on_trial(generation)) return;
  if (generation == state.generation) {
    if (state.rollout && service.is_on_trial(state.rollout->target))
      state.rollout->stage = Rollout::Stage::rolling_back;
    return;
  }
  if (state.rollout) end_rollout(service);
  kind == Rollout::Kind::back ? state.probation.reset() : state.rejection.reset();
  if (state.mode != Mode::active || service.policy().oneshot || service.wanted() == 0)
    return accept(service, generation, kind);
  // A rollout that this one cuts short may have changed slots, and its generation can start no more workers.
  for (int i = 0; i < service.slot_count(); ++i) {
    if (service.slots()[i].generation != state.generation) service.edit_slot(i).generation = state.generation;
  }
  state.rollout = {kind == Rollout::Kind::judged ? Rollout::Stage::canary : Rollout::Stage::replacing,
                   generation, kind, in_reload};
  service.report(report::RolloutStarted{generation, kind == Rollout::Kind::back});
}

int generation_for(const Service& service, int slot) {
  const auto& rollout = service.state().rollout;
  const bool reached = rollout && (rollout->stage == Rollout::Stage::replacing ||
                                   (rollout->stage == Rollout::Stage::canary && slot == 0));
  return reached ? rollout->target : service.state().generation;
}

int settled_generation(const Service& service) {
  const auto& rollout = service.state().rollout;
  const bool going_back =
      rollout && rollout->kind == Rollout::Kind::back && rollout->stage == Rollout::Stage::replacing;
  return going_back ? rollout->target : service.state().generation;
}

int batch_size(const Service& service) {
  const auto& rollout = service.state().rollout;
  if (rollout && (rollout->kind != Rollout::Kind::judged || rollout->stage == Rollout::Stage::rolling_back))
    return service.wanted();
  const config::Batch batch = service.policy().batch;
  return batch.percent ? (service.wanted() * batch.amount + 99) / 100 : batch.amount;
}

std::optional<TimePoint> proven_at(const Service& service, int slot) {
  const auto& next = service.slots()[slot].replacement;
  const auto* ready = next ? std::get_if<Ready>(&next->phase) : nullptr;
  if (ready == nullptr) return std::nullopt;
  const auto& rollout = service.state().rollout;
  if (!service.is_on_trial(next->generation) || rollout->stage != Rollout::Stage::canary) return ready->since;
  const bool comparing = rollout->suspicion && is_of_release(rollout->suspicion->how);
  return std::max(ready->since + (comparing ? kComparison : service.policy().min_uptime),
                  service.in_doubt_until());
}

TimePoint probation_end(const Service& service) {
  return std::max(service.state().probation->until, service.in_doubt_until());
}

bool advance_rollout(Service& service, TimePoint now) {
  const ServiceState& state = service.state();
  const bool suspected = state.rollout && state.rollout->suspicion && service.is_on_trial(state.previous);
  if (state.probation && probation_end(service) <= now && !suspected) service.edit_state().probation.reset();
  if (!state.rollout) return false;
  const int target = state.rollout->target;

  switch (state.rollout->stage) {
    case Rollout::Stage::canary:
      // A service that has been scaled to no workers needs no canary.
      if (service.wanted() > 0 && service.slots()[0].generation != target) return false;
      suspected ? confirm_suspicion(service)
                : void(service.edit_state().rollout->stage = Rollout::Stage::replacing);
      return true;
    case Rollout::Stage::replacing: {
      if (!every_slot(service, [&](const Slot& slot) { return slot.generation == target; })) return false;
      const int before = state.generation;
      accept(service, target, state.rollout->kind);
      if (state.previous == before && state.rollout->kind == Rollout::Kind::judged)
        begin_probation(service, now);
      service.edit_state().rollout->stage = Rollout::Stage::draining;
      return true;
    }
    case Rollout::Stage::rolling_back:
      if (!is_rolled_back(service)) return false;
      break;
    case Rollout::Stage::draining:
      break;
  }
  if (have_others_left(service)) end_rollout(service);
  return false;
}

bool is_rolling(const Service& service) {
  const auto& rollout = service.state().rollout;
  return rollout && rollout->stage != Rollout::Stage::draining &&
         (rollout->stage != Rollout::Stage::rolling_back || !is_rolled_back(service));
}

bool is_held_by_drain(const Service& service) {
  return !is_rolling(service) || every_slot(service, [](const Slot& slot) {
    return !slot.replacement && !(slot.current && slot.current->is<Starting>());
  });
}

void reject_rollout(Service& service, const Exit& exit) {
  if (service.state().rollout->suspicion) return acquit_release(service);
  set_rejection(service, service.state().rollout->target, exit);
  service.edit_state().rollout->stage = Rollout::Stage::rolling_back;
}

bool was_refused(const Service& service, int generation) {
  const ServiceState& state = service.state();
  return state.rejection && state.rejection->generation >= generation &&
         (state.generation < generation || state.generation == state.rejection->generation);
}

void suspect_release(Service& service, const Exit& exit) {
  const ServiceState& state = service.state();
  if (!state.probation || is_rolling(service) || state.mode != Mode::active) return;
  if (state.rollout) end_rollout(service);
  service.edit_state().rollout = {.target = state.previous, .kind = Rollout::Kind::back, .suspicion = exit};
  service.report(report::Suspected{state.generation, state.previous, exit.how});
}

void confirm_suspicion(Service& service) {
  ServiceState& state = service.edit_state();
  set_rejection(service, state.generation, *std::exchange(state.rollout->suspicion, std::nullopt));
  state.rollout->stage = Rollout::Stage::replacing;
  state.probation.reset();
}

void acquit_release(Service& service) {
  Rollout& rollout = *service.edit_state().rollout;
  rollout.suspicion.reset();
  rollout.stage = Rollout::Stage::rolling_back;
  service.report(report::Acquitted{service.state().generation, rollout.target});
}

}  // namespace kume::core
