#include "core/service.h"

#include <algorithm>

#include "core/restart_policy.h"

namespace kume::core {

Service::Service(Outbox& outbox, config::Service spec, ServiceState state, std::vector<Slot> slots)
    : outbox_(outbox), spec_(std::move(spec)), state_(std::move(state)), slots_(std::move(slots)) {
  changes_.spec = changes_.state = true;
  for (int i = 0; i < slot_count(); ++i) edit_slot(i);
  fit_slots();
}

const config::Service& Service::spec_of(const Worker& worker) const {
  const auto own = state_.other_specs.find(worker.generation);
  return own != state_.other_specs.end() ? own->second : spec_;
}

bool Service::is_on_trial(int generation) const {
  const auto& rollout = state_.rollout;
  return rollout && rollout->target == generation &&
         (rollout->stage == Rollout::Stage::canary || rollout->stage == Rollout::Stage::replacing);
}

bool Service::may_spawn(int generation) const {
  return (is_up() || state_.mode == Mode::waiting) &&
         (generation == state_.generation || generation == state_.previous || is_on_trial(generation));
}

bool Service::uses(int generation) const {
  bool used = generation == state_.generation || generation == state_.previous || is_on_trial(generation);
  for (auto slot = slots_.begin(); !used && slot != slots_.end(); ++slot)
    for_each_worker(*slot, [&](const Worker& worker) { used = used || worker.generation == generation; });
  return used;
}

bool Service::has_processes() const { return !std::ranges::all_of(slots_, &Slot::is_empty); }

bool Service::is_serving() const { return std::ranges::any_of(slots_, &Slot::is_serving); }

bool Service::is_ready() const {
  if (!is_up() && (state_.mode != Mode::ended || state_.generation == 0)) return false;
  if (is_scheduled()) return true;
  return std::all_of(slots_.begin(), slots_.begin() + wanted_slots(), [](const Slot& slot) {
    const auto* ended = std::get_if<NoRestart>(&slot.restart);
    return slot.current ? slot.current->is<Ready>() : ended != nullptr && ended->succeeded;
  });
}

FirstTry Service::first_try() const {
  FirstTry whole = FirstTry::succeeded;
  for (int i = 0; i < wanted_slots(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.first_try == FirstTry::pending) return FirstTry::pending;
    if (slot.first_try == FirstTry::succeeded) continue;
    if (slot.last_exit && slot.last_exit->last_lines.empty() && find(i, slot.last_exit->worker) != nullptr)
      return FirstTry::pending;
    whole = FirstTry::failed;
  }
  return whole;
}

const Exit* Service::failure() const {
  const auto rank = [&](const Exit& exit) { return std::pair(!is_success(policy(), exit), exit.at); };
  const Exit* latest = nullptr;
  for (const Slot& slot : slots_) {
    if (!slot.last_exit || slot.is_serving()) continue;
    if (latest == nullptr || rank(*slot.last_exit) > rank(*latest)) latest = &*slot.last_exit;
  }
  return latest;
}

const Worker* Service::find(int slot, WorkerId id) const {
  const Worker* found = nullptr;
  if (slot >= slot_count()) return nullptr;
  for_each_worker(slots_[slot], [&](const Worker& worker) { found = worker.id == id ? &worker : found; });
  return found;
}

Role Service::role_of(int slot, WorkerId id) const {
  for (const Role role : {&Slot::current, &Slot::replacement}) {
    if (slot < slot_count() && slots_[slot].*role && (slots_[slot].*role)->id == id) return role;
  }
  return nullptr;
}

void Service::set_spec(config::Service spec) {
  changes_.spec = true;
  spec_ = std::move(spec);
}

ServiceState& Service::edit_state() {
  changes_.state = true;
  return state_;
}

Slot& Service::edit_slot(int slot) {
  changes_.slots.insert(slot);
  return slots_[slot];
}

Worker& Service::edit_worker(int slot, WorkerId id) {
  edit_slot(slot);
  return *const_cast<Worker*>(find(slot, id));
}

void Service::fit_slots() {
  const bool was_ready = slot_count() < wanted() && is_ready();
  while (slot_count() < wanted()) {
    slots_.push_back({.generation = state_.generation});
    open_slot(slot_count() - 1, was_ready);
  }
  while (slot_count() > wanted() && slots_.back().is_empty()) {
    edit_slot(slot_count() - 1);
    slots_.pop_back();
  }
}

void Service::open_slot(int index, bool was_ready) {
  Slot& slot = edit_slot(index);
  const bool idle = is_scheduled() || state_.mode == Mode::ended;
  const bool well = is_scheduled() || was_ready;
  slot.failures = 0;
  slot.restart = idle ? RestartState(NoRestart{well}) : RestartNow{};
  slot.first_try = !idle ? FirstTry::pending : well ? FirstTry::succeeded : FirstTry::failed;
}

void Service::emit(int slot, WorkerId id, decltype(action::OnWorker::what) what) {
  outbox_.actions.emplace_back(action::OnWorker{{name(), slot, id}, std::move(what)});
}

void Service::report(decltype(Report::what) what, int slot, WorkerId id) {
  outbox_.actions.emplace_back(Report{{name(), slot, id}, std::move(what)});
}

void Service::report_hint(int slot, const Worker& worker, std::optional<std::string> text) {
  if (std::exchange(hinted_generation_, worker.generation) != worker.generation)
    report(report::Hint{std::move(text)}, slot, worker.id);
}

}  // namespace kume::core
