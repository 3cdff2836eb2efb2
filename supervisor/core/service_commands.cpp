#include "core/service_commands.h"

#include <algorithm>

namespace kume::core {
namespace {

void try_again(Slot& slot) {
  slot.restart = RestartNow{};
  slot.failures = 0;
  slot.first_try = FirstTry::pending;
}

void forget_previous(ServiceState& state) {
  state.previous = 0;
  state.probation.reset();
}

}  // namespace

void start(Service& service, std::optional<int> generation) {
  const bool was_up = service.is_up();
  ServiceState& state = service.edit_state();
  state.mode = was_up ? Mode::active : Mode::waiting;
  state.stopped_by_command = false;
  if (generation) {
    state.generation = *generation;
    state.rejection.reset();
    state.likeness.erase(*generation);
    forget_previous(state);
  }
  for (int i = 0; i < service.wanted_slots(); ++i) {
    Slot& slot = service.edit_slot(i);
    if (slot.current) {
      slot.first_try = slot.is_serving() ? FirstTry::succeeded : FirstTry::pending;
    } else if (service.is_scheduled()) {
      slot.restart = NoRestart{};
      slot.first_try = FirstTry::succeeded;
    } else {
      try_again(slot);
      if (!was_up) slot.restart_cause.reset();
      if (!was_up || generation) slot.recent_failures.clear();
    }
  }
}

void stop(Service& service, bool by_command) {
  ServiceState& state = service.edit_state();
  state.mode = service.is_up() ? Mode::closing : Mode::stopped;
  state.stopped_by_command = state.stopped_by_command || by_command;
  state.rollout.reset();
  forget_previous(state);
}

void kill(Service& service) {
  stop(service, false);
  service.edit_state().mode = Mode::stopped;
  for (int i = 0; i < service.slot_count(); ++i) {
    Slot& slot = service.edit_slot(i);
    for (const Role role : {&Slot::current, &Slot::replacement}) {
      if (slot.*role) slot.leaving.push_back(*std::exchange(slot.*role, std::nullopt));
    }
    for (Worker& worker : slot.leaving) {
      worker.phase = worker.is<Exited>() ? Phase(Exited{.planned = true}) : Phase(Killed{});
      service.emit(i, worker.id, action::Kill{.forced = true});
    }
  }
}

void scale(Service& service, std::optional<int> workers) {
  const int before = service.wanted();
  const bool was_ready = service.is_ready();
  service.edit_state().scale = workers == service.policy().workers ? std::nullopt : workers;
  // A slot that was on its way out starts afresh.
  for (int i = before; i < service.wanted_slots(); ++i) {
    if (!service.slots()[i].current) service.open_slot(i, was_ready);
  }
  service.fit_slots();
}

void retune(Service& service, config::Service spec, int rank) {
  ServiceState& state = service.edit_state();
  if (spec.process != service.spec().process) {
    const auto keep_spec = [&](int generation) { state.other_specs.try_emplace(generation, service.spec()); };
    if (!service.is_down()) keep_spec(state.generation);
    if (state.previous != 0) keep_spec(state.previous);
    for (const Slot& slot : service.slots())
      for_each_worker(slot, [&](const Worker& worker) { keep_spec(worker.generation); });
    std::erase_if(state.other_specs, [&](const auto& entry) { return entry.second.process == spec.process; });
  }
  if (spec.policy.workers != service.policy().workers) scale(service, spec.policy.workers);
  if (spec.policy.workers == service.wanted()) state.scale.reset();
  state.rank = rank;
  service.set_spec(std::move(spec));
}

void restart_worker(Service& service, int index) {
  Slot& slot = service.edit_slot(index);
  if (slot.current) slot.current->outdated = true;
  if (slot.replacement) slot.replacement->outdated = true;
  slot.restart = RestartNow{};
  slot.failures = 0;
}

void stop_worker(Service& service, int index) {
  const auto is_stopped = [&](const Slot& slot) {
    return &slot == &service.slots()[index] || slot.is_stopped();
  };
  if (std::all_of(service.slots().begin(), service.slots().begin() + service.wanted_slots(), is_stopped))
    return stop(service, true);
  service.edit_slot(index).restart = NoRestart{.by_command = true};
  service.edit_slot(index).first_try = FirstTry::succeeded;
}

bool run_again(Service& service) {
  if (service.has_processes()) return false;
  for (int i = 0; i < service.wanted_slots(); ++i) {
    try_again(service.edit_slot(i));
    service.edit_slot(i).restart_cause.reset();
  }
  return true;
}

void set_ended(Service& service, int generation, const std::vector<Slot>& slots) {
  service.edit_state().generation = generation;
  service.edit_state().mode = Mode::ended;
  forget_previous(service.edit_state());
  for (int i = 0; i < std::min(static_cast<int>(slots.size()), service.slot_count()); ++i) {
    Slot& slot = service.edit_slot(i);
    slot.leaving = std::exchange(slot, slots[i]).leaving;
  }
}

}  // namespace kume::core
