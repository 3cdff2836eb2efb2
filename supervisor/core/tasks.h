#pragma once

#include "core/plan.h"

// What each step of a plan does, and when it has ended.
namespace kume::core {

// False while another command's rollout is in its way.
bool can_begin(const Task& task, const Services& services);
void begin(const Task& task, Progress& progress, Services& services);
// It notes any failure in `progress`.
bool has_ended(const Task& task, Progress& progress, const Services& services);
// Such a task has nothing to wait for, so a run of them is reconciled once, as one change.
bool is_instant(const Task& task);

}  // namespace kume::core
