#include "core/planner.h"

#include <fnmatch.h>

#include <algorithm>

#include "config/load.h"
#include "core/rollout.h"
#include "core/service_commands.h"

namespace kume::core {
namespace {

using Names = std::vector<std::string>;
using Verb = Command::Verb;

int add_generation(Planned& planned, Service& service) {
  const int number = reserve_generation(service);
  planned.attempts.push_back({service.name(), service.state().generation, number});
  planned.kept[service.name()].insert(service.state().generation);
  return planned.generations.emplace_back(Generation{service.spec(), number}).number;
}

void add(Planned& planned, Task task) { planned.plan.steps.push_back({std::move(task)}); }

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
  add(planned, std::move(step));
}

void add_run(Planned& planned, const Names& jobs) {
  if (jobs.empty()) return;
  add(planned, task::AwaitIdle{jobs});
  add(planned, task::Run{jobs});
}

// Whether it passes or fails, the command ends once the workers that it has replaced are gone.
void await_drains(Planned& planned, const std::vector<Target>& rolled) {
  add(planned, task::AwaitDrained{rolled});
  planned.plan.steps[0].undo.emplace_back(task::AwaitDrained{rolled});
}

// Groups in which none depends on another, each after those that its services do depend on, however
// indirectly.
std::vector<Names> in_waves(const Services& services, const Names& names) {
  const std::set<std::string> chosen(names.begin(), names.end());
  std::map<std::string, size_t> waves_up_to;  // those that must end before a dependant of this service begins
  std::vector<Names> waves;
  for (const Service* service : services.in_order()) {
    size_t wave = 0;
    for (const Names* needs : {&service->policy().depends_on, &service->policy().after}) {
      for (const std::string& name : *needs) wave = std::max(wave, waves_up_to[name]);
    }
    const bool is_chosen = chosen.contains(service->name());
    waves_up_to[service->name()] = wave + (is_chosen ? 1 : 0);
    if (!is_chosen) continue;
    waves.resize(std::max(waves.size(), wave + 1));
    waves[wave].push_back(service->name());
  }
  return waves;
}

// Puts these services back on the generations that they have now, all at once. A job that runs is let finish.
std::vector<Task> restore_steps(Planned& planned, const Services& services, const Names& names) {
  task::Roll back{.kind = Rollout::Kind::back};
  task::AwaitIdle jobs;
  task::Stop revived;
  std::vector<Task> first;
  std::vector<Task> last;
  for (const std::string& name : names) {
    const Service& service = *services.find(name);
    const int generation = settled_generation(service);
    const bool job = service.policy().oneshot;
    planned.kept[name].insert(generation);
    if (service.state().mode != Mode::ended && generation != 0) {
      back.targets.push_back({name, generation});
      continue;
    }
    (job ? jobs.services : revived.services).push_back(name);
    (job ? first : last).emplace_back(task::SetEnded{name, generation, service.slots()});
  }
  first.insert(first.begin(), std::move(jobs));
  first.insert(first.end(), {std::move(back), std::move(revived)});
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

// Those that are stopped take whatever the link leads to when they are started.
Names without_stopped(const Services& services, Names names) {
  std::erase_if(names, [&](const std::string& name) { return services.find(name)->is_down(); });
  return names;
}

// Rolls these out side by side, and has those that were not running try again.
void add_rollouts(Planned& planned, const Services& services, task::Roll roll) {
  task::Start retry;
  for (const Target& target : roll.targets) {
    const Service& service = *services.find(target.service);
    const bool on_schedule_or_running = service.is_scheduled() || !service.policy().oneshot;
    if (service.state().mode == Mode::active || !on_schedule_or_running) continue;
    // A rollback does not wait for a reload, whose undoing may put another generation back meanwhile.
    const bool back = roll.kind == Rollout::Kind::back;
    retry.launches.push_back({target.service, back ? std::optional(target.generation) : std::nullopt});
  }
  add(planned, std::move(roll));
  if (!retry.launches.empty()) add(planned, std::move(retry));
}

// Whether `--all` means this service too.
bool is_one_of_all(const Services& services, const Service& service, Command::Verb verb) {
  if (service.name() == config::kProxyService) return verb == Verb::start || verb == Verb::stop;
  return verb != Verb::restart || !(services.is_on_demand(service) || service.is_down());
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
  for (const std::string& name : jobs) add_run(planned, {name});
  return planned;
}

Planned plan_restart(Services& services, const Names& names, const Command& command) {
  Planned planned{names};
  std::vector<Names> waves = command.parallel ? in_waves(services, names) : std::vector<Names>();
  for (size_t i = 0; !command.parallel && i < names.size(); ++i) waves.push_back({names[i]});
  std::set<std::string> started;
  std::vector<Target> rolled;
  ptrdiff_t drained = 0;
  for (const Names& wave : waves) {
    task::Roll roll{.kind = command.watched ? Rollout::Kind::watched : Rollout::Kind::judged};
    Names stopped;
    Names jobs;
    for (const std::string& name : wave) {
      Service& service = services.edit(name);
      const bool active = service.state().mode == Mode::active;
      active ? roll.targets.push_back({name, add_generation(planned, service)}) : stopped.push_back(name);
      if (service.policy().oneshot && (active || service.is_scheduled())) jobs.push_back(name);
    }
    // What comes after a rollout may count on the old workers being gone, unless it is another rollout.
    if ((!stopped.empty() || !jobs.empty()) && drained < std::ssize(rolled))
      add(planned,
          task::AwaitDrained{{rolled.begin() + std::exchange(drained, std::ssize(rolled)), rolled.end()}});
    if (!stopped.empty()) add_start(planned, services, stopped, started);
    rolled.insert(rolled.end(), roll.targets.begin(), roll.targets.end());
    if (!roll.targets.empty()) add(planned, std::move(roll));
    add_run(planned, jobs);
  }
  task::Roll moved;
  for (const std::string& name : command.all ? scheduled_services(services) : Names())
    moved.targets.push_back({name, add_generation(planned, services.edit(name))});
  if (!moved.targets.empty()) add(planned, std::move(moved));
  await_drains(planned, rolled);
  return planned;
}

// All or none. A dry run changes nothing, and has no steps.
Planned plan_deploy(Services& services, const Names& names, bool dry_run) {
  Planned planned;
  Names jobs;
  Names lasting;
  Names moved;
  for (const std::string& name : without_stopped(services, names)) {
    const Service& service = services.at(name);
    (!service.policy().oneshot ? lasting : services.is_on_demand(service) ? moved : jobs).push_back(name);
  }
  // A service that cannot overlap is out of action while it is replaced, so those that can are tried first.
  std::vector<Names> waves;
  for (const Names& wave : in_waves(services, lasting)) {
    for (const bool overlap : {true, false}) {
      std::ranges::copy_if(wave, std::back_inserter(waves.emplace_back()), [&](const std::string& name) {
        return services.at(name).policy().overlap == overlap;
      });
    }
  }
  waves.push_back(moved);
  planned.services = jobs;
  for (const Names& wave : waves) planned.services.insert(planned.services.end(), wave.begin(), wave.end());
  if (dry_run) {
    for (const std::string& name : planned.services)
      planned.generations.push_back({services.at(name).spec()});
    return planned;
  }

  std::vector<Task> undo = restore_steps(planned, services, planned.services);
  for (const std::string& name : planned.services) undo.emplace_back(task::ExcuseRejection{name});
  planned.plan.steps.push_back({task::AwaitDrained{}, std::move(undo)});
  std::vector<Target>& targets = planned.plan.guards;
  const auto next_generation = [&](const std::string& name) {
    return targets.emplace_back(Target{name, add_generation(planned, services.edit(name))});
  };
  for (const std::string& name : jobs) {
    add(planned, task::Roll{{next_generation(name)}});
    add_run(planned, {name});
  }
  for (const Names& wave : waves) {
    task::Roll roll;
    for (const std::string& name : wave) roll.targets.push_back(next_generation(name));
    if (!wave.empty()) add_rollouts(planned, services, std::move(roll));
  }
  add(planned, task::AwaitProbation{targets});
  await_drains(planned, targets);
  return planned;
}

// `generations` are those that run the earlier release already, for the services that still have one.
Planned plan_rollback(Services& services, const Names& names, const std::map<std::string, int>& generations) {
  Planned planned{without_stopped(services, names)};
  task::Roll roll{.kind = Rollout::Kind::back};
  std::vector<Target> latest;
  planned.plan.steps.push_back({task::AwaitDrained{}, restore_steps(planned, services, planned.services)});
  for (const std::string& name : planned.services) {
    Service& service = services.edit(name);
    int generation = generations.at(name);
    if (generation != 0 && service.may_spawn(generation)) {
      planned.kept[name].insert(generation);
      planned.attempts.push_back({name, service.state().generation, generation});
    } else {
      generation = add_generation(planned, service);
    }
    roll.targets.push_back({name, generation});
    latest.push_back({name, service.state().last_generation});
    // The earlier release's own run of a job that has now failed stands, so that its dependants can start.
    if (service.policy().oneshot && !service.is_scheduled() && service.state().mode == Mode::ended &&
        !service.is_ready()) {
      const Slot done{.restart = NoRestart{}, .generation = generation, .first_try = FirstTry::succeeded};
      add(planned, task::SetEnded{name, generation, std::vector(service.slots().size(), done)});
    }
  }
  for (const std::string& name : planned.services) add(planned, task::ForgetRejection{name});
  add_rollouts(planned, services, std::move(roll));
  planned.plan.outlasts_stops = true;
  await_drains(planned, latest);
  return planned;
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

Names scheduled_services(const Services& services) {
  Names names;
  for (const auto& [name, service] : services.all()) {
    if (service.is_scheduled() && service.state().mode == Mode::active) names.push_back(name);
  }
  return names;
}

Result<Planned, Failure> plan_command(Services& services, const Outcome& outcome, const Names& names) {
  const Command& command = outcome.command;
  Planned planned{names};
  std::vector<Step>& steps = planned.plan.steps;
  if (command.slot) {
    if (names.size() != 1 || services.at(names[0]).policy().oneshot)
      return Failure{Failure::Kind::not_one_worker};
    const Service& service = services.at(names[0]);
    if (service.state().mode != Mode::active || *command.slot >= service.wanted())
      return Failure{Failure::Kind::no_such_worker};
    steps = {{task::ChangeWorker{names[0], *command.slot, command.verb == Verb::restart}}};
    return planned;
  }
  switch (command.verb) {
    case Verb::start:
      return plan_start(services, names, command.all);
    case Verb::restart:
      if (command.watched && services.at(names[0]).is_down()) return Planned{};
      return plan_restart(services, names, command);
    case Verb::deploy:
      if (without_stopped(services, names).empty()) return Failure{Failure::Kind::all_stopped};
      return plan_deploy(services, names, command.dry_run);
    case Verb::rollback:
      return plan_rollback(services, names, outcome.move->services);
    case Verb::stop:
      steps = {{task::Stop{names, true}}};
      break;
    case Verb::scale:
      if (command.number < 0 || command.number > config::kMaxWorkers)
        return Failure{Failure::Kind::bad_worker_count};
      for (const std::string& name : names) steps.push_back({task::Scale{name, command.number}});
      break;
    case Verb::reload:
    case Verb::upgrade:
    case Verb::signal:
    case Verb::shutdown:
      break;  // these have no steps yet, or never queue
  }
  return planned;
}

int reserve_generation(Service& service) { return ++service.edit_state().last_generation; }

void note_likeness(Service& service, int generation, Likeness likeness) {
  if (likeness != Likeness::other_release) service.edit_state().likeness[generation] = likeness;
}

void apply_prepared(Services& services, const event::Prepared& prepared) {
  for (const auto& [spec, number, likeness] : prepared.generations) {
    if (services.find(spec.name) == nullptr) continue;
    Service& service = services.edit(spec.name);
    if (prepared.refusal && service.state().last_generation == number) --service.edit_state().last_generation;
    if (!prepared.refusal) note_likeness(service, number, likeness);
    if (!prepared.refusal && config::is_incomplete(service.spec()))
      retune(service, spec, service.state().rank);
  }
}

}  // namespace kume::core
