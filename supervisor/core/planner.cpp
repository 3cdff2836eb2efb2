#include "core/planner.h"

#include <fnmatch.h>

#include <algorithm>

#include "config/load.h"
#include "core/service_commands.h"

namespace kume::core {
namespace {

int add_generation(Planned& planned, Service& service) {
  return planned.generations.emplace_back(Generation{service.spec(), reserve_generation(service)}).number;
}

// Adds a step that starts these services, and the stopped ones that they depend on.
void add_start(Planned& planned, Services& services, const std::vector<std::string>& names,
               std::set<std::string>& started) {
  task::Start step;
  for (const std::string& name : services.with_stopped_dependencies(names)) {
    if (!started.insert(name).second) continue;
    Service& service = services.edit(name);
    // Where nothing runs, nothing ties it to the old release.
    const bool running = service.is_up() && std::ranges::any_of(service.slots(), [](const Slot& slot) {
                           return slot.current || slot.replacement;
                         });
    if (running) planned.kept[name].insert(service.state().generation);
    step.launches.push_back({name, running ? std::nullopt : std::optional(add_generation(planned, service))});
  }
  planned.steps.push_back({std::move(step)});
}

void add_run(Planned& planned, const std::string& job) {
  planned.steps.push_back({task::AwaitIdle{job}});
  planned.steps.push_back({task::Run{job}});
}

// Whether `--all` means this service too.
bool is_one_of_all(const Services& services, const Service& service, Command::Verb verb) {
  if (service.name() == config::kProxyService)
    return verb == Command::Verb::start || verb == Command::Verb::stop;
  return verb != Command::Verb::restart || !(services.is_on_demand(service) || service.is_down());
}

}  // namespace

Result<std::vector<std::string>, Failure> select(const Services& services, const Command& command) {
  std::vector<std::string> names;
  std::set<std::string> unmatched(command.services.begin(), command.services.end());
  for (const Service* service : services.in_order()) {
    bool chosen = command.all && is_one_of_all(services, *service, command.verb);
    for (const std::string& pattern : command.services) {
      if (::fnmatch(pattern.c_str(), service->name().c_str(), 0) != 0) continue;
      chosen = true;
      unmatched.erase(pattern);
    }
    if (chosen) names.push_back(service->name());
  }
  if (!unmatched.empty()) return Failure{Failure::Kind::no_such_service, *unmatched.begin()};
  return names;
}

Planned plan_start(Services& services, const std::vector<std::string>& names, bool all) {
  Planned planned;
  std::vector<std::string> jobs;
  for (const std::string& name : names) {
    const Service& service = services.at(name);
    const bool on_schedule = service.is_scheduled() && service.is_up();
    if (all && (on_schedule || (service.policy().oneshot && service.is_ready()))) continue;
    planned.services.push_back(name);
    if (on_schedule && !service.has_processes()) jobs.push_back(name);
  }
  std::set<std::string> started;
  add_start(planned, services, planned.services, started);
  for (const std::string& name : jobs) add_run(planned, name);
  return planned;
}

Planned plan_restart(Services& services, const std::vector<std::string>& names, bool watched) {
  Planned planned{names};
  std::set<std::string> started;
  for (const std::string& name : names) {
    Service& service = services.edit(name);
    if (service.state().mode != Mode::active) {
      add_start(planned, services, {name}, started);
      if (!service.is_scheduled()) continue;
    } else {
      planned.steps.push_back(
          {task::Roll{.service = name, .generation = add_generation(planned, service), .watched = watched}});
    }
    if (service.policy().oneshot) add_run(planned, name);
  }
  return planned;
}

int reserve_generation(Service& service) { return ++service.edit_state().last_generation; }

void apply_prepared(Services& services, const event::Prepared& prepared) {
  for (const auto& [spec, number] : prepared.generations) {
    if (services.find(spec.name) == nullptr) continue;
    Service& service = services.edit(spec.name);
    if (prepared.refusal && service.state().last_generation == number) --service.edit_state().last_generation;
    if (!prepared.refusal && config::is_incomplete(service.spec()))
      retune(service, spec, service.state().rank);
  }
}

}  // namespace kume::core
