#pragma once

#include "core/plan.h"

// Turns `start` and `restart` into steps.
namespace kume::core {

// The services that the command names, in dependency order.
Result<std::vector<std::string>, Failure> select(const Services& services, const Command& command);

struct Planned {
  std::vector<std::string> services;  // those that it acts on
  std::vector<Step> steps;
  // To prepare before the first step, so that all see the symlinks and env files of one moment.
  std::vector<Generation> generations;
  std::map<std::string, std::set<int>>
      kept;  // running generations that a step starts again if they have ended by then
};
Planned plan_start(Services& services, const std::vector<std::string>& names, bool all);
Planned plan_restart(Services& services, const std::vector<std::string>& names, bool watched);

// Numbers a new generation of the service. One that could not be prepared gives its number back.
int reserve_generation(Service& service);
// Takes up the answer to a Prepare: the numbers of a refused one, or the settings that were loaded again.
void apply_prepared(Services& services, const event::Prepared& prepared);

}  // namespace kume::core
