#include "core/plan.h"

#include <algorithm>

#include "common/overloaded.h"
#include "core/rollout.h"
#include "core/tasks.h"

namespace kume::core {
namespace {

// Undoes the first `count` steps.
void start_undoing(Plan& plan, size_t count) {
  std::vector<Step> undo;
  for (size_t i = count; i-- > 0;) {
    for (Task& task : plan.steps[i].undo) undo.push_back({std::move(task)});
  }
  plan = {std::move(undo), {.undoing = true, .failures = std::move(plan.progress.failures)}};
}

bool check_guards(Plan& plan, const Services& services) {
  if (plan.is_settled()) return false;
  for (const auto& [name, generation] : plan.guards) {
    const Service& service = *services.find(name);
    if (!was_refused(service, generation)) continue;
    interrupt(plan, {Failure::Kind::release_failed, name, "", service.state().rejection->exit});
    return true;
  }
  return false;
}

}  // namespace

bool Plan::only_awaits_drains_from(size_t step) const {
  while (step < steps.size() && std::holds_alternative<task::AwaitDrained>(steps[step].task)) ++step;
  return step >= steps.size();
}

bool advance(Plan& plan, Services& services) {
  bool moved = check_guards(plan, services);
  Progress& progress = plan.progress;
  while (!plan.has_finished()) {
    const Task& task = plan.steps[progress.step].task;
    if (!progress.begun) {
      if (!can_begin(task, services)) break;
      progress.begun = true;
      begin(task, progress, services);
      if (!is_instant(task)) return true;
    }
    const size_t settled = progress.settled;
    if (!has_ended(task, progress, services)) return moved || progress.settled != settled;
    progress = {
        .step = progress.step + 1, .undoing = progress.undoing, .failures = std::move(progress.failures)};
    moved = true;
    if (plan.outlasts_stops)
      std::erase_if(progress.failures,
                    [](const Failure& each) { return each.kind == Failure::Kind::service_stopped; });
    if (!progress.failures.empty() && !progress.undoing) start_undoing(plan, progress.step);
  }
  return moved;
}

bool is_stalled(const Plan& plan, const Services& services) {
  if (plan.has_finished()) return true;
  const auto is_held = [&](const Target& target) {
    const Service* service = services.find(target.service);
    return service == nullptr || is_held_by_drain(*service);
  };
  return std::visit(
      Overloaded{
          [&](const task::Roll& task) {
            const auto rolls = [&](const Target& target) {
              return is_rolling(*services.find(target.service));
            };
            return std::ranges::any_of(task.targets, rolls) && std::ranges::all_of(task.targets, is_held);
          },
          [&](const task::Scale& task) {
            return services.find(task.service)->slot_count() > services.find(task.service)->wanted();
          },
          [&](const task::ChangeWorker& task) {
            const Service& service = *services.find(task.service);
            return task.slot < service.slot_count() && !service.slots()[task.slot].leaving.empty();
          },
          [&](const task::AwaitDrained& task) { return std::ranges::all_of(task.targets, is_held); },
          [](const task::AwaitProbation&) { return true; },
          [](const task::Stop&) { return true; },
          [](const auto&) { return false; },
      },
      plan.steps[plan.progress.step].task);
}

void cut_short(Plan& plan, Failure::Kind why) {
  const size_t kept = plan.progress.step + (plan.progress.begun ? 1 : 0);
  if (plan.progress.undoing || plan.only_awaits_drains_from(kept)) return;
  plan.steps.resize(kept);
  plan.steps.push_back({Failure{why}});
}

void interrupt(Plan& plan, Failure why) {
  if (plan.progress.undoing || plan.is_settled()) return;
  plan.progress.failures.push_back(std::move(why));
  start_undoing(plan, plan.progress.step + 1);
}

}  // namespace kume::core
