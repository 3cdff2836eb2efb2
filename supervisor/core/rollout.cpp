#include "core/rollout.h"

#include <algorithm>

namespace kume::core {

using Stage = Rollout::Stage;

void begin_rollout(Service& service, int generation, bool in_reload, bool watched) {
  ServiceState& state = service.edit_state();
  state.rejection.reset();
  state.rejected_in_reload = in_reload;
  if (state.mode != Mode::active || service.policy().oneshot || service.wanted() == 0) {
    state.generation = generation;
    return;
  }
  // An earlier save's rollout may have been under way, and its generation can start no more workers.
  for (int i = 0; state.rollout && i < service.slot_count(); ++i)
    service.edit_slot(i).generation = state.generation;
  state.rollout = Rollout{watched ? Stage::replacing : Stage::canary, generation, watched};
  service.report(report::RolloutStarted{generation});
}

int generation_for(const Service& service, int slot) {
  const auto& rollout = service.state().rollout;
  const bool reached =
      rollout && (rollout->stage == Stage::replacing || (rollout->stage == Stage::canary && slot == 0));
  return reached ? rollout->target : service.state().generation;
}

std::optional<TimePoint> proven_at(const Service& service, int slot) {
  const auto& next = service.slots()[slot].replacement;
  const auto* ready = next ? std::get_if<Ready>(&next->phase) : nullptr;
  if (ready == nullptr) return std::nullopt;
  const bool canary =
      service.is_on_trial(next->generation) && service.state().rollout->stage == Stage::canary;
  return ready->since + (canary ? service.policy().min_uptime : Duration::zero());
}

bool advance_rollout(Service& service) {
  const ServiceState& state = service.state();
  if (!state.rollout) return false;
  const int target = state.rollout->target;
  const auto every_slot = [&](const auto& holds) {
    return std::all_of(service.slots().begin(), service.slots().begin() + service.wanted(), holds);
  };
  // An old proxy stays for as long as any service's stream does, so nothing waits for it.
  const auto others_have_left = [&](const Slot& slot) {
    return service.name() == config::kProxyService ||
           std::ranges::all_of(slot.leaving,
                               [&](const Worker& worker) { return worker.generation == state.generation; });
  };
  // A slot that cannot be restored goes on trying, but the rollout is over.
  const auto is_rolled_back = [&](const Slot& slot) {
    const bool restored = slot.is_serving() && slot.current->generation == state.generation;
    const bool failing =
        slot.failures > 1 && slot.last_exit && state.rejection && slot.last_exit->at > state.rejection->at;
    return others_have_left(slot) &&
           (restored || failing || !std::holds_alternative<RestartNow>(slot.restart));
  };

  switch (state.rollout->stage) {
    case Stage::canary:
      // A service that has been scaled to no workers needs no canary.
      if (service.wanted() > 0 && service.slots()[0].generation != target) return false;
      service.edit_state().rollout->stage = Stage::replacing;
      return true;
    case Stage::replacing:
      if (!every_slot([&](const Slot& slot) { return slot.generation == target; })) return false;
      service.edit_state().generation = target;
      service.edit_state().rollout->stage = Stage::draining;
      return true;
    case Stage::draining:
      if (!every_slot(others_have_left)) return false;
      ++service.edit_state().rollouts_done;
      service.report(report::RolloutDone{target});
      break;
    case Stage::rolling_back:
      if (!every_slot(is_rolled_back)) return false;
      break;
  }
  service.edit_state().rollout.reset();
  return false;
}

void reject_rollout(Service& service, const Exit& exit) {
  ServiceState& state = service.edit_state();
  state.rollout->stage = Stage::rolling_back;
  state.rejection = exit;
  ++state.rollouts_failed;
  service.report(report::RolloutFailed{state.rollout->target, exit.how});
}

}  // namespace kume::core
