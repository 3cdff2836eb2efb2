#pragma once

#include "core/service.h"

// Replacing a service's workers with another generation. Slot 0 goes first, as the canary.
namespace kume::core {

// Where there are no workers to replace, the service just takes the generation. One that is not `judged`
// takes the place of a rollout that is under way.
void begin_rollout(Service& service, int generation, Rollout::Kind kind, bool in_reload);
// The generation that the slot should run now.
int generation_for(const Service& service, int slot);
// The accepted one, or the one that it is being taken back to.
int settled_generation(const Service& service);
// How many slots may be replaced at once.
int batch_size(const Service& service);
// When the slot's replacement may take over; unset until it is ready.
std::optional<TimePoint> proven_at(const Service& service, int slot);
TimePoint probation_end(const Service& service);
// Moves to the next stage if this one is complete. True if slots must be looked at again.
bool advance_rollout(Service& service, TimePoint now);
// A rollout has workers left to start, and not only old ones left to end.
bool is_rolling(const Service& service);
// Nothing of its rollout can go on until an old worker has ended.
bool is_held_by_drain(const Service& service);

// The generation on trial has failed.
void reject_rollout(Service& service, const Exit& exit);
// Whether this generation, or a later one, was refused, and an earlier one has taken its place.
bool was_refused(const Service& service, int generation);

// A release that fails on probation may be the victim of an outage. So one worker of the previous release is
// started first, and the rest follow only if that does better. This does nothing outside a probation.
void suspect_release(Service& service, const Exit& exit);
void confirm_suspicion(Service& service);
void acquit_release(Service& service);

}  // namespace kume::core
