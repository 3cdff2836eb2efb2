#pragma once

#include "core/plan.h"

// Turns `start`, `restart`, `deploy` and `rollback` into steps.
namespace kume::core {

// The services that the command names, in dependency order.
Result<std::vector<std::string>, Failure> select(const Services& services, const Command& command);
// The scheduled services that `restart --all` moves to the new release without running them.
std::vector<std::string> scheduled_services(const Services& services);

struct Planned {
  std::vector<std::string> services;  // those that it acts on
  Plan plan;
  // To prepare before the first step, so that all see the symlinks and env files of one moment.
  std::vector<Generation> generations;
  std::map<std::string, std::set<int>> kept;  // existing generations that a step or the history may need
  std::vector<Attempt> attempts;
};
Planned plan_start(Services& services, const std::vector<std::string>& names, bool all);
Planned plan_restart(Services& services, const std::vector<std::string>& names, const Command& command);
// These two are all or none. A dry run changes nothing, and has no steps.
Planned plan_deploy(Services& services, const std::vector<std::string>& names, bool dry_run);
// `generations` are those that run the earlier release already, for the services that still have one.
Planned plan_rollback(Services& services, const std::vector<std::string>& names,
                      const std::map<std::string, int>& generations);

// Numbers a new generation of the service. One that could not be prepared gives its number back.
int reserve_generation(Service& service);
void note_likeness(Service& service, int generation, Likeness likeness);
// Takes up the answer to a Prepare: the numbers of a refused one, or what was learned of the generations.
void apply_prepared(Services& services, const event::Prepared& prepared);

}  // namespace kume::core
