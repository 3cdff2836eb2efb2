#pragma once

#include "core/plan.h"

// Turns a command into steps. A reload has its own, in reload.h.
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
Result<Planned, Failure> plan_command(Services& services, const Outcome& outcome,
                                      const std::vector<std::string>& names);

// Numbers a new generation of the service. One that could not be prepared gives its number back.
int reserve_generation(Service& service);
void note_likeness(Service& service, int generation, Likeness likeness);
// Takes up the answer to a Prepare: the numbers of a refused one, or what was learned of the generations.
void apply_prepared(Services& services, const event::Prepared& prepared);

}  // namespace kume::core
