#include "core/tasks.h"

#include <algorithm>

#include "common/overloaded.h"
#include "core/rollout.h"
#include "core/service_commands.h"

namespace kume::core {
namespace {

using Kind = Failure::Kind;

// A later command has overtaken this one, and given the service a newer generation.
bool is_overtaken(const task::Roll& task, const Target& target, const Service& service) {
  return task.kind != Rollout::Kind::back && service.state().generation > target.generation;
}

// Each call says whether the task has ended, and notes any failure.
class Checker {
 public:
  Checker(Progress& progress, const Services& services) : progress_(progress), services_(services) {}

  bool operator()(const task::Start& task) {
    return in_turn(task.launches, [&](const task::Launch& each) { return has_started(each.service); });
  }

  bool operator()(const task::Stop& task) {
    return in_turn(task.services, [&](const std::string& name) {
      const Service* service = services_.find(name);
      return service == nullptr || !service->is_down() ||
             (service->state().mode != Mode::closing && !service->has_processes());
    });
  }

  bool operator()(const task::Roll& task) {
    return in_turn(task.targets, [&](const Target& target) { return has_rolled(task, target); });
  }

  bool operator()(const task::AwaitIdle& task) {
    return std::ranges::all_of(task.services,
                               [&](const std::string& name) {
                                 const Service& service = *services_.find(name);
                                 return service.is_down() || !service.has_processes();
                               }) &&
           in_turn(task.services, [&](const std::string& name) {
             return progress_.undoing || !services_.find(name)->is_down() ||
                    fail({Kind::service_stopped, name});
           });
  }

  bool operator()(const task::Run& task) {
    return in_turn(task.services, [&](const std::string& name) { return has_started(name); });
  }

  bool operator()(const task::Scale& task) {
    const Service& service = *services_.find(task.service);
    if (service.slot_count() > service.wanted()) return false;
    if (service.state().mode != Mode::active || service.wanted() <= progress_.wanted_before) return true;
    if (service.first_try() == FirstTry::pending) return false;
    return std::all_of(service.slots().begin() + progress_.wanted_before, service.slots().end(),
                       [](const Slot& slot) { return slot.first_try == FirstTry::succeeded; }) ||
           fail(Kind::scale_failed, service);
  }

  bool operator()(const task::AwaitDrained& task) {
    return in_turn(task.targets, [&](const Target& target) {
      const Service* service = services_.find(target.service);
      if (service == nullptr || !service->state().rollout) return true;
      // A later command's rollout is not waited for, but the workers that this one replaced still are.
      if (service->state().rollout->target <= target.generation) return false;
      return std::ranges::all_of(service->slots(), [&](const Slot& slot) {
        return std::ranges::all_of(slot.leaving, [&](const Worker& worker) {
          return worker.generation >= target.generation || service->name() == config::kProxyService;
        });
      });
    });
  }

  bool operator()(const task::AwaitProbation& task) {
    return in_turn(task.targets, [&](const Target& target) {
      const auto& probation = services_.find(target.service)->state().probation;
      return !probation || probation->generation > target.generation;
    });
  }

  bool operator()(const task::ChangeWorker& task) {
    const Service& service = *services_.find(task.service);
    if (task.slot >= service.slot_count()) return !task.restart || fail({Kind::no_such_worker});
    const Slot& slot = service.slots()[task.slot];
    if (!slot.leaving.empty()) return false;
    if (!task.restart) return true;
    if (service.is_down() || slot.is_stopped()) return fail({Kind::service_stopped, task.service});
    if (slot.is_serving() && slot.current->id > progress_.last_worker) return true;
    // The old worker may have ended for good before its turn came.
    const bool given_up = std::holds_alternative<NoRestart>(slot.restart) && !slot.replacement;
    return (given_up || (slot.last_exit && slot.last_exit->worker > progress_.last_worker)) &&
           fail({Kind::start_failed, task.service, "", slot.last_exit});
  }

  bool operator()(const Failure& failure) { return fail(failure); }
  bool operator()(const task::Retune&) { return true; }
  bool operator()(const task::Add&) { return true; }
  bool operator()(const task::Remove&) { return true; }
  bool operator()(const task::SetEnded&) { return true; }
  bool operator()(const task::ForgetRejection&) { return true; }
  bool operator()(const task::ExcuseRejection&) { return true; }

 private:
  // Asks of each item until it has an outcome, and then never again.
  template <class Items, class HasOutcome>
  bool in_turn(const Items& items, const HasOutcome& has_outcome) {
    while (progress_.settled < items.size() && has_outcome(items[progress_.settled])) ++progress_.settled;
    return progress_.settled >= items.size();
  }

  bool has_rolled(const task::Roll& task, const Target& target) {
    const Service& service = *services_.find(target.service);
    const ServiceState& state = service.state();
    const bool back = task.kind == Rollout::Kind::back;
    const bool accepted = state.generation == target.generation;
    if (service.is_on_trial(target.generation) ||
        (back && accepted && is_rolling(service) && state.rollout->stage == Rollout::Stage::rolling_back))
      return false;
    if (service.is_down() && !progress_.was_down.contains(target.service) && !progress_.undoing)
      return fail({Kind::service_stopped, target.service});
    if (accepted || is_overtaken(task, target, service)) return true;
    if (state.rejection && state.rejection->generation == target.generation)
      return fail({Kind::release_failed, target.service, "", state.rejection->exit});
    return back || fail({Kind::interrupted_by_rollback, target.service});
  }

  bool has_started(const std::string& name) {
    const Service* service = services_.find(name);
    if (service == nullptr) return true;
    if (service->is_down()) return fail({Kind::service_stopped, name});
    if (service->state().mode == Mode::waiting) {
      const Service* needed = services_.failed_dependency(*service);
      return needed != nullptr && fail({Kind::dependency_failed, name, needed->name()});
    }
    const FirstTry result = service->first_try();
    if (result != FirstTry::failed) return result == FirstTry::succeeded;
    return fail(service->policy().oneshot ? Kind::job_failed : Kind::start_failed, *service);
  }

  bool fail(Kind kind, const Service& service) {
    const Exit* exit = service.failure();
    return fail({kind, service.name(), "", exit != nullptr ? std::optional(*exit) : std::nullopt});
  }

  bool fail(Failure failure) {
    failure.while_undoing = progress_.undoing;
    progress_.failures.push_back(std::move(failure));
    return true;
  }

  Progress& progress_;
  const Services& services_;
};

}  // namespace

bool can_begin(const Task& task, const Services& services) {
  const auto* roll = std::get_if<task::Roll>(&task);
  return roll == nullptr || roll->kind != Rollout::Kind::judged ||
         std::ranges::none_of(
             roll->targets, [&](const Target& target) { return is_rolling(*services.find(target.service)); });
}

void begin(const Task& step, Progress& progress, Services& services) {
  std::visit(
      Overloaded{
          [&](const task::Start& task) {
            if (task.only_wait) return;
            for (const auto& [name, generation] : task.launches) {
              Service& service = services.edit(name);
              const bool overtaken = !service.is_down() && service.state().generation > generation;
              start(service, overtaken ? std::nullopt : generation);
            }
          },
          [&](const task::Stop& task) {
            for (const std::string& name : task.services) {
              if (task.unless_generation == 0 ||
                  services.at(name).state().generation != task.unless_generation)
                stop(services.edit(name), task.by_command);
            }
          },
          [&](const task::Roll& task) {
            for (const Target& target : task.targets) {
              Service& service = services.edit(target.service);
              if (service.is_down()) progress.was_down.insert(target.service);
              if (!is_overtaken(task, target, service))
                begin_rollout(service, target.generation, task.kind, task.in_reload);
            }
          },
          [&](const task::Run& task) {
            for (const std::string& name : task.services) {
              start(services.edit(name), std::nullopt);
              run_again(services.edit(name));
            }
          },
          [&](const task::Scale& task) {
            progress.wanted_before = services.at(task.service).wanted();
            scale(services.edit(task.service), task.workers);
          },
          [&](const task::Retune& task) { retune(services.edit(task.spec.name), task.spec, task.rank); },
          [&](const task::Add& task) {
            services.add(task.spec, {.rank = task.rank, .last_generation = task.generation});
          },
          [&](const task::Remove& task) {
            for (const std::string& name : task.services) services.remove(name);
          },
          [&](const task::SetEnded& task) {
            Service& service = services.edit(task.service);
            // Another command may have stopped or started it meanwhile.
            const auto has_worker = [](const Slot& slot) { return slot.current || slot.replacement; };
            if (!service.state().stopped_by_command && std::ranges::none_of(service.slots(), has_worker))
              set_ended(service, task.generation, task.slots);
          },
          [&](const task::ForgetRejection& task) {
            Service& service = services.edit(task.service);
            const auto& rejection = service.state().rejection;
            if (rejection && (rejection->in_reload || !task.only_of_reload))
              service.edit_state().rejection.reset();
          },
          [&](const task::ExcuseRejection& task) {
            auto& rejection = services.edit(task.service).edit_state().rejection;
            if (rejection) rejection->excused = !rejection->going_back;
          },
          [&](const task::ChangeWorker& task) {
            Service& service = services.edit(task.service);
            if (task.slot >= service.wanted_slots()) return;
            progress.last_worker = service.last_worker_id();
            task.restart ? restart_worker(service, task.slot) : stop_worker(service, task.slot);
          },
          [](const auto&) {},  // the rest only wait, or fail
      },
      step);
}

bool has_ended(const Task& task, Progress& progress, const Services& services) {
  return std::visit(Checker(progress, services), task);
}

bool is_instant(const Task& task) {
  return std::holds_alternative<task::Retune>(task) || std::holds_alternative<task::Add>(task) ||
         std::holds_alternative<task::Remove>(task) || std::holds_alternative<task::SetEnded>(task) ||
         std::holds_alternative<task::ForgetRejection>(task) ||
         std::holds_alternative<task::ExcuseRejection>(task);
}

}  // namespace kume::core
