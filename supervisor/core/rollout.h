#pragma once

#include "core/service.h"

// Replacing a service's workers with a new generation. Slot 0 goes first, as the canary.
namespace kume::core {

// Where there are no workers to replace, the service just takes the generation.
void begin_rollout(Service& service, int generation, bool in_reload, bool watched);
// The generation that the slot should run now.
int generation_for(const Service& service, int slot);
// When the slot's replacement may take over; unset until it is ready.
std::optional<TimePoint> proven_at(const Service& service, int slot);
// Moves to the next stage if this one is complete. True if slots must be looked at again.
bool advance_rollout(Service& service);
// A worker of the new generation has failed.
void reject_rollout(Service& service, const Exit& exit);

}  // namespace kume::core
