#include <algorithm>

#include "core/restart_policy.h"
#include "core/service.h"

namespace kume::core {

void Service::ready(int slot, WorkerId id, TimePoint now) {
  const Worker* worker = find(slot, id);
  if (worker == nullptr || !worker->is<Starting>() || policy().oneshot) return;
  edit_worker(slot, id)->phase = Ready{now};
  if (seat_of(slot, id) == &Slot::incumbent && slots_[slot].first_try == FirstTry::pending) {
    edit(slot).first_try = FirstTry::succeeded;
  }
  report(Report::Kind::ready, "", slot, id);
}

void Service::drained(int slot, WorkerId id, TimePoint now) {
  const Worker* worker = find(slot, id);
  if (worker != nullptr && worker->is<Draining>()) signal(slot, *edit_worker(slot, id), now);
}

void Service::exited(int slot, Exit exit) {
  const Worker* found = find(slot, exit.worker);
  if (found == nullptr || found->is<Remains>()) return;
  const Worker worker = *found;
  Remains remains{.deadline = exit.at + worker.stop_timeout};

  if (const Seat seat = seat_of(slot, worker.id)) {
    (edit(slot).*seat).reset();
    edit(slot).leaving.push_back(worker);
    lose(slot, seat, worker, exit, is_success(policy(), exit) ? "exit" : "crash");
  } else {
    remains.planned = true;
    if (const auto* stopping = std::get_if<Stopping>(&worker.phase)) remains.deadline = stopping->deadline;
    if (worker.is<Killed>()) remains.deadline.reset();
    report(Report::Kind::stopped, exit.reason, slot, worker.id);
    // A worker that was replaced says nothing about its slot, and a failure stays on record.
    const auto& last = slots_[slot].last_exit;
    if (!is_up() && !(last && last->worker == worker.id)) edit(slot).last_exit = std::move(exit);
  }
  edit_worker(slot, worker.id)->phase = remains;
  emit(slot, worker.id, Sweep{});
}

void Service::last_words(int slot, WorkerId id, const std::vector<std::string>& lines,
                         const std::string& hint) {
  if (find(slot, id) == nullptr) return;
  const auto complete = [&](Exit& exit) {
    exit.last_lines = lines;
    exit.hint = hint;
  };
  if (slots_[slot].last_exit && slots_[slot].last_exit->worker == id) complete(*edit(slot).last_exit);
  if (header_.rejection && header_.rejection->worker == id) complete(*edit_header().rejection);
}

void Service::gone(int slot, WorkerId id) {
  const Worker* worker = find(slot, id);
  if (worker == nullptr || !worker->is<Remains>()) return;
  std::erase_if(edit(slot).leaving, [&](const Worker& other) { return other.id == id; });
}

void Service::condemn(int slot, WorkerId id, const std::string& cause, const std::string& detail,
                      TimePoint now) {
  const Seat seat = seat_of(slot, id);
  if (seat == nullptr || (slots_[slot].*seat)->condemned) return;
  report(Report::Kind::unhealthy, detail, slot, id);
  const Worker& worker = *(slots_[slot].*seat);
  // Only a worker that is in service is worth keeping until another is ready.
  const Exit exit{.kind = Exit::Kind::unhealthy, .reason = detail, .worker = id, .at = now};
  const bool at_fault = cause != "listener";
  const int failures = at_fault ? failures_with(slot, worker, now) : 0;
  const Vacancy next = at_fault ? after_exit(policy(), exit, failures) : Fill{};
  if (seat != &Slot::incumbent || !worker.is<Ready>() || is_on_trial(worker.generation) ||
      std::holds_alternative<Rest>(next)) {
    return give_up_on(slot, seat, exit.kind, detail, cause, now);
  }
  Slot& changed = edit(slot);
  changed.incumbent->condemned = cause;
  changed.last_exit = exit;
  changed.failures = failures;
  changed.vacancy = next;
  if (failures == kCrashLoop) report(Report::Kind::crash_loop, detail, slot, id);
}

void Service::extend_deadline(int slot, WorkerId id, TimePoint until) {
  Worker* worker = edit_worker(slot, id);
  if (worker == nullptr) return;
  if (auto* starting = std::get_if<Starting>(&worker->phase); starting != nullptr && starting->deadline)
    starting->deadline = std::max(*starting->deadline, until);
  if (auto* stopping = std::get_if<Stopping>(&worker->phase))
    stopping->deadline = std::max(stopping->deadline, until);
}

void Service::set_drain_deadline(int slot, WorkerId id, TimePoint until) {
  const Worker* worker = find(slot, id);
  if (worker != nullptr && worker->is<Draining>()) edit_worker(slot, id)->phase = Draining{until};
}

void Service::count_losses(int connections_cut, int work_lost) {
  edit_header().connections_cut += connections_cut;
  edit_header().work_lost += work_lost;
}

Service::Seat Service::seat_of(int slot, WorkerId id) const {
  if (slot >= static_cast<int>(slots_.size())) return nullptr;
  for (const Seat seat : {&Slot::incumbent, &Slot::successor}) {
    if (slots_[slot].*seat && (slots_[slot].*seat)->id == id) return seat;
  }
  return nullptr;
}

// The slot's failures in a row, with this worker's.
int Service::failures_with(int slot, const Worker& worker, TimePoint now) const {
  const bool lasted =
      now - worker.started >= policy().backoff.reset && (worker.is<Ready>() || policy().oneshot);
  return lasted ? 1 : slots_[slot].failures + 1;
}

// Stops a worker that still runs, and counts that as its failure.
void Service::give_up_on(int slot, Seat seat, Exit::Kind kind, const std::string& reason,
                         const std::string& cause, TimePoint now) {
  const Worker worker = *(slots_[slot].*seat);
  retire(slot, seat, now);
  lose(slot, seat, worker, {.kind = kind, .reason = reason, .worker = worker.id, .at = now}, cause);
}

// The worker has left its seat unasked.
void Service::lose(int index, Seat seat, const Worker& worker, const Exit& exit, const std::string& cause) {
  Slot& slot = edit(index);
  const bool success = is_success(policy(), exit);
  slot.last_exit = exit;
  report(success ? Report::Kind::exit : Report::Kind::crash, exit.reason, index, worker.id);
  const bool on_trial = is_on_trial(worker.generation);
  if (!on_trial && header_.rollout && worker.generation == header_.rollout->target &&
      worker.generation != header_.generation)
    return;  // rejected already

  if (is_recycling(spec_, worker, exit, on_trial)) {
    if (seat == &Slot::successor) {  // a whole run proves it
      retire(index, &Slot::incumbent, exit.at);
      slot.generation = worker.generation;
    }
    slot.failures = 0;
    slot.vacancy = after_recycling(policy(), worker, exit);
    slot.lost_to = cause;
    slot.first_try = FirstTry::succeeded;
    return;
  }
  if (on_trial) return reject(exit);

  slot.failures = failures_with(index, worker, exit.at);
  if (seat == &Slot::successor) {
    slot.vacancy = Backoff{exit.at + restart_delay(policy(), slot.failures + 1, worker.id)};
  } else {
    slot.vacancy = after_exit(policy(), exit, slot.failures);
    slot.lost_to = cause;
    const auto* rest = std::get_if<Rest>(&slot.vacancy);
    const bool finished = rest != nullptr && rest->succeeded;
    if (finished) slot.failures = 0;
    if (slot.first_try == FirstTry::pending)
      slot.first_try = finished ? FirstTry::succeeded : FirstTry::failed;
  }
  if (slot.failures == kCrashLoop) report(Report::Kind::crash_loop, exit.reason, index, worker.id);
}

}  // namespace kume::core
