#include "core/plan.h"

#include <algorithm>

#include "common/overloaded.h"
#include "core/rollout.h"
#include "core/service_commands.h"

namespace kume::core {
namespace {

using Kind = Failure::Kind;

void begin(const Task& step, Progress& progress, Services& services) {
  std::visit(
      Overloaded{
          [&](const task::Start& task) {
            if (task.only_wait) return;
            for (const task::Launch& launch : task.launches)
              start(services.edit(launch.service), launch.generation);
          },
          [&](const task::Stop& task) {
            for (const std::string& name : task.services) {
              if (task.unless_generation == 0 ||
                  services.at(name).state().generation != task.unless_generation)
                stop(services.edit(name), task.by_command);
            }
          },
          [&](const task::Roll& task) {
            Service& service = services.edit(task.service);
            progress.was_down = service.is_down();
            if (service.state().generation != task.generation)
              begin_rollout(service, task.generation, task.in_reload, task.watched);
          },
          [](const task::AwaitIdle&) {},
          [&](const task::Run& task) {
            start(services.edit(task.service), std::nullopt);
            run_again(services.edit(task.service));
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
            set_ended(services.edit(task.service), task.generation, task.slots);
          },
          [&](const task::ForgetFailedReload& task) {
            Service& service = services.edit(task.service);
            if (service.state().rejected_in_reload) service.edit_state().rejection.reset();
          },
          [](const Failure&) {},
      },
      step);
}

// Each call says whether the task has ended, and notes any failure.
class Checker {
 public:
  Checker(Progress& progress, const Services& services) : progress_(progress), services_(services) {}

  bool operator()(const task::Start& task) {
    while (progress_.settled < task.launches.size() && has_started(task.launches[progress_.settled].service))
      ++progress_.settled;
    return progress_.settled >= task.launches.size();
  }

  bool operator()(const task::Stop& task) {
    for (; progress_.settled < task.services.size(); ++progress_.settled) {
      const Service* service = services_.find(task.services[progress_.settled]);
      if (service == nullptr || !service->is_down()) continue;
      if (service->state().mode == Mode::closing || service->has_processes()) return false;
    }
    return true;
  }

  bool operator()(const task::Roll& task) {
    const Service& service = *services_.find(task.service);
    const ServiceState& state = service.state();
    if (state.rollout && (task.awaits_drain || state.rollout->stage != Rollout::Stage::draining))
      return false;
    if (service.is_down() && !progress_.was_down) return fail({Kind::service_stopped, task.service});
    if (state.generation == task.generation) return true;
    Failure failure{Kind::release_failed, task.service, "", state.rejection};
    failure.wanted = service.wanted();
    for (const Slot& slot : service.slots()) {
      failure.serving += slot.is_serving() ? 1 : 0;
      failure.restored += slot.is_serving() && slot.current->generation == state.generation ? 1 : 0;
    }
    return fail(std::move(failure));
  }

  bool operator()(const task::AwaitIdle& task) {
    const Service& service = *services_.find(task.service);
    return service.is_down() ? fail({Kind::service_stopped, task.service}) : !service.has_processes();
  }

  bool operator()(const task::Run& task) { return has_started(task.service); }

  bool operator()(const task::Scale& task) {
    const Service& service = *services_.find(task.service);
    if (service.slot_count() > service.wanted()) return false;
    if (service.state().mode != Mode::active || service.wanted() <= progress_.wanted_before) return true;
    if (service.first_try() == FirstTry::pending) return false;
    return std::all_of(service.slots().begin() + progress_.wanted_before, service.slots().end(),
                       [](const Slot& slot) { return slot.first_try == FirstTry::succeeded; }) ||
           fail(Kind::scale_failed, service);
  }

  bool operator()(const Failure& failure) { return fail(failure); }
  bool operator()(const task::Retune&) { return true; }
  bool operator()(const task::Add&) { return true; }
  bool operator()(const task::Remove&) { return true; }
  bool operator()(const task::SetEnded&) { return true; }
  bool operator()(const task::ForgetFailedReload&) { return true; }

 private:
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

// Such a task has nothing to wait for, so a run of them is reconciled once, as one change.
bool is_instant(const Task& task) {
  return std::holds_alternative<task::Retune>(task) || std::holds_alternative<task::Add>(task) ||
         std::holds_alternative<task::Remove>(task) || std::holds_alternative<task::SetEnded>(task) ||
         std::holds_alternative<task::ForgetFailedReload>(task);
}

void start_undoing(Plan& plan) {
  std::vector<Step> undo;
  for (size_t i = plan.progress.step; i-- > 0;) {
    for (Task& task : plan.steps[i].undo) undo.push_back({std::move(task)});
  }
  plan = {std::move(undo), {.undoing = true, .failures = std::move(plan.progress.failures)}};
}

}  // namespace

bool advance(Plan& plan, Services& services) {
  bool moved = false;
  Progress& progress = plan.progress;
  while (!plan.has_finished()) {
    const Task& task = plan.steps[progress.step].task;
    if (!std::exchange(progress.begun, true)) {
      begin(task, progress, services);
      if (!is_instant(task)) return true;
    }
    if (!std::visit(Checker(progress, services), task)) break;
    ++progress.step;
    progress.begun = false;
    progress.settled = 0;
    moved = true;
    if (!progress.failures.empty() && !progress.undoing) start_undoing(plan);
  }
  return moved;
}

void cut_short(Plan& plan, Failure::Kind why) {
  const size_t kept = plan.progress.step + (plan.progress.begun ? 1 : 0);
  if (plan.steps.size() <= kept) return;
  plan.steps.resize(kept);
  plan.steps.push_back({Failure{why}});
}

}  // namespace kume::core
