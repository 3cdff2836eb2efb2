#include <algorithm>

#include "core/service.h"

namespace kume::core {

using Stage = Rollout::Stage;

// The canary is slot 0. The others keep the accepted generation until it is proven.
int Service::generation_for(int slot) const {
  const auto& rollout = header_.rollout;
  const bool reached =
      rollout && (rollout->stage == Stage::replacing || (rollout->stage == Stage::canary && slot == 0));
  return reached ? rollout->target : header_.generation;
}

bool Service::is_on_trial(int generation) const {
  return header_.rollout && header_.rollout->on_trial() && header_.rollout->target == generation;
}

// When the slot's successor may take over; unset until it is ready.
std::optional<TimePoint> Service::proven_at(int slot) const {
  const auto& successor = slots_[slot].successor;
  const auto* ready = successor ? std::get_if<Ready>(&successor->phase) : nullptr;
  if (ready == nullptr) return std::nullopt;
  const bool canary = is_on_trial(successor->generation) && header_.rollout->stage == Stage::canary;
  return ready->since + (canary ? policy().min_uptime : Duration::zero());
}

// Moves to the next stage if this one is complete.
bool Service::advance_rollout() {
  if (!header_.rollout) return false;
  const auto [stage, target] = *header_.rollout;
  const auto every_slot = [&](const auto& holds) {
    return std::all_of(slots_.begin(), slots_.begin() + wanted(), holds);
  };
  const auto all_left = [&](const Slot& slot) {
    return std::ranges::all_of(slot.leaving,
                               [&](const Worker& worker) { return worker.generation == header_.generation; });
  };

  switch (stage) {
    case Stage::canary:
      // Scaled to none, it just takes the generation, as in `roll`.
      if (wanted() > 0 && slots_[0].generation != target) return false;
      edit_header().rollout->stage = Stage::replacing;
      return true;
    case Stage::replacing:
      if (!every_slot([&, wanted = target](const Slot& slot) { return slot.generation == wanted; }))
        return false;
      edit_header().generation = target;
      edit_header().rollout->stage = Stage::draining;
      return true;
    case Stage::draining:
      if (!every_slot(all_left)) return false;
      ++edit_header().rollouts_done;
      report(Report::Kind::rollout_done, "generation " + std::to_string(target));
      break;
    case Stage::rolling_back: {
      // A slot that cannot be restored goes on trying, but the rollout is over.
      const auto restored = [&](const Slot& slot) {
        const bool serving =
            slot.incumbent && slot.incumbent->is<Ready>() && slot.incumbent->generation == header_.generation;
        const bool failing = slot.failures > 1 && slot.last_exit && header_.rejection &&
                             slot.last_exit->at > header_.rejection->at;
        return all_left(slot) && (serving || failing || !std::holds_alternative<Fill>(slot.vacancy));
      };
      if (!every_slot(restored)) return false;
      break;
    }
  }
  edit_header().rollout.reset();
  return false;
}

void Service::reject(const Exit& exit) {
  Header& header = edit_header();
  header.rollout->stage = Stage::rolling_back;
  header.rejection = exit;
  ++header.rollouts_failed;
  report(Report::Kind::rollout_failed,
         "generation " + std::to_string(header.rollout->target) + " " + exit.reason);
}

}  // namespace kume::core
