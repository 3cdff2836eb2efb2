#include "core/service.h"

#include <algorithm>

#include "core/restart_policy.h"

namespace kume::core {

Service::Service(Outbox& outbox, config::Service spec, Header header, std::vector<Slot> slots)
    : outbox_(outbox), spec_(std::move(spec)), header_(std::move(header)), slots_(std::move(slots)) {
  changes_.spec = changes_.header = true;
  for (int i = 0; i < static_cast<int>(slots_.size()); ++i) edit(i);
  fit_slots();
}

bool Service::has_processes() const {
  return std::ranges::any_of(
      slots_, [](const Slot& slot) { return slot.incumbent || slot.successor || !slot.leaving.empty(); });
}

bool Service::may_spawn(int generation) const {
  return (is_up() || header_.mode == Mode::waiting) &&
         (generation == header_.generation || is_on_trial(generation));
}

bool Service::is_ready() const {
  // One that has ended without a generation could not be started at all.
  if (!is_up() && (header_.mode != Mode::ended || header_.generation == 0)) return false;
  if (is_scheduled()) return true;
  return std::all_of(slots_.begin(), slots_.begin() + wanted_slots(), [](const Slot& slot) {
    const auto* rest = std::get_if<Rest>(&slot.vacancy);
    return slot.incumbent ? slot.incumbent->is<Ready>() : rest != nullptr && rest->succeeded;
  });
}

FirstTry Service::first_try() const {
  FirstTry whole = FirstTry::succeeded;
  for (int i = 0; i < wanted_slots(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.first_try == FirstTry::pending) return FirstTry::pending;
    if (slot.first_try == FirstTry::succeeded) continue;
    if (slot.last_exit && slot.last_exit->last_lines.empty() && find(i, slot.last_exit->worker) != nullptr) {
      return FirstTry::pending;
    }
    whole = FirstTry::failed;
  }
  return whole;
}

const Exit* Service::failure() const {
  const Exit* latest = nullptr;
  for (const Slot& slot : slots_) {
    const bool serving = slot.incumbent && slot.incumbent->is<Ready>();
    if (!slot.last_exit || serving) continue;
    const auto rank = [&](const Exit& exit) { return std::pair(!is_success(policy(), exit), exit.at); };
    if (latest == nullptr || rank(*slot.last_exit) > rank(*latest)) latest = &*slot.last_exit;
  }
  return latest;
}

const Worker* Service::find(int slot, WorkerId id) const {
  const Worker* found = nullptr;
  if (slot >= static_cast<int>(slots_.size())) return nullptr;
  for_each_worker(slots_[slot], [&](const Worker& worker) { found = worker.id == id ? &worker : found; });
  return found;
}

Slot& Service::edit(int slot) {
  changes_.slots.insert(slot);
  return slots_[slot];
}

Header& Service::edit_header() {
  changes_.header = true;
  return header_;
}

Worker* Service::edit_worker(int slot, WorkerId id) {
  const Worker* worker = find(slot, id);
  if (worker != nullptr) edit(slot);
  return const_cast<Worker*>(worker);
}

void Service::emit(int slot, WorkerId id, decltype(Action::what) what) {
  outbox_.actions.push_back({name(), slot, id, std::move(what)});
}

void Service::report(Report::Kind kind, std::string detail, int slot, WorkerId id) {
  emit(slot, id, Report{kind, std::move(detail)});
}

// A new slot is filled at once, unless the whole service is at rest.
void Service::open_slot(int index, bool was_ready) {
  Slot& slot = edit(index);
  const bool rests = is_scheduled() || header_.mode == Mode::ended;
  const bool well = is_scheduled() || was_ready;
  slot.failures = 0;
  slot.vacancy = rests ? Vacancy(Rest{well}) : Fill{};
  slot.first_try = !rests ? FirstTry::pending : well ? FirstTry::succeeded : FirstTry::failed;
}

// There is a slot for each wanted worker, and beyond those only while one holds a process.
void Service::fit_slots() {
  const bool was_ready = static_cast<int>(slots_.size()) < wanted() && is_ready();
  while (static_cast<int>(slots_.size()) < wanted()) {
    slots_.push_back({.generation = header_.generation});
    open_slot(static_cast<int>(slots_.size()) - 1, was_ready);
  }
  while (static_cast<int>(slots_.size()) > wanted()) {
    const Slot& last = slots_.back();
    if (last.incumbent || last.successor || !last.leaving.empty()) break;
    edit(static_cast<int>(slots_.size()) - 1);
    slots_.pop_back();
  }
}

}  // namespace kume::core
