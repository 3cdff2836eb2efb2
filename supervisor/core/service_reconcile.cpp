#include <algorithm>

#include "config/units.h"
#include "core/restart_policy.h"
#include "core/service.h"

namespace kume::core {
namespace {

std::optional<TimePoint> deadline_of(const Worker& worker) {
  return std::visit(
      [](const auto& phase) -> std::optional<TimePoint> {
        if constexpr (requires { phase.deadline; }) return phase.deadline;
        return std::nullopt;
      },
      worker.phase);
}

bool is_due(const Worker& worker, TimePoint now) {
  return deadline_of(worker).value_or(TimePoint::max()) <= now;
}

// Whether a worker that may not overlap can start. It does not wait for what a crash left behind.
bool is_vacated(const Slot& slot) {
  return std::ranges::all_of(slot.leaving, [](const Worker& worker) {
    const auto* remains = std::get_if<Remains>(&worker.phase);
    return remains != nullptr && !remains->planned;
  });
}

}  // namespace

void Service::reconcile(TimePoint now) {
  fit_slots();
  const int count = static_cast<int>(slots_.size());
  const int serving = is_up() ? wanted() : 0;
  for (int i = 0; i < count; ++i) expire(i, now);
  for (int i = serving; i < count; ++i) {
    retire(i, &Slot::incumbent, now);
    retire(i, &Slot::successor, now);
  }
  do {
    // A quarter of the slots may be changing hands at once.
    int budget = (serving + 3) / 4;
    for (int i = 0; i < serving; ++i) {
      promote(i, now);
      budget -= is_replacing(i) ? 1 : 0;
    }
    for (int i = 0; i < serving; ++i) fill(i, budget, now);
  } while (advance_rollout());
  check_ended();
}

std::optional<TimePoint> Service::deadline() const {
  std::optional<TimePoint> soonest;
  const auto consider = [&](std::optional<TimePoint> when) {
    if (when && (!soonest || *when < *soonest)) soonest = when;
  };
  for (const Slot& slot : slots_) {
    for_each_worker(slot, [&](const Worker& worker) { consider(deadline_of(worker)); });
    if (const auto* backoff = std::get_if<Backoff>(&slot.vacancy)) consider(backoff->until);
  }
  if (header_.rollout && header_.rollout->stage == Rollout::Stage::canary) consider(proven_at(0));
  return soonest;
}

void Service::expire(int index, TimePoint now) {
  const Slot& slot = slots_[index];
  if (const auto* backoff = std::get_if<Backoff>(&slot.vacancy);
      backoff != nullptr && backoff->until <= now) {
    edit(index).vacancy = Fill{};
  }
  for (const Seat seat : {&Slot::incumbent, &Slot::successor}) {
    if (!(slot.*seat) || !is_due(*(slot.*seat), now)) continue;
    const Worker& late = *(slot.*seat);
    const std::string allowed = config::duration_text(*deadline_of(late) - late.started);
    const std::string reason =
        (policy().oneshot ? "did not finish within " : "was not ready within ") + allowed;
    give_up_on(index, seat, Exit::Kind::timeout, reason, "start_timeout", now);
  }
  for (size_t i = 0; i < slot.leaving.size(); ++i) {
    if (!is_due(slot.leaving[i], now)) continue;
    Worker& worker = edit(index).leaving[i];
    if (worker.is<Draining>()) {
      signal(index, worker, now);
      continue;
    }
    auto* remains = std::get_if<Remains>(&worker.phase);
    worker.phase = remains != nullptr ? Phase(Remains{.planned = remains->planned}) : Phase(Killed{});
    emit(index, worker.id, Kill{});
  }
}

// Lets the successor in, or sends it away if its generation is no longer wanted.
void Service::promote(int index, TimePoint now) {
  const Slot& slot = slots_[index];
  const int generation = generation_for(index);
  if (slot.successor && slot.successor->generation != generation) retire(index, &Slot::successor, now);
  const bool trial = is_on_trial(generation) && slot.generation != generation;
  if (!trial && !slot.incumbent && slot.generation != generation) edit(index).generation = generation;
  if (!slot.successor) return;

  const auto proven = proven_at(index);
  if (!(proven && *proven <= now) && (trial || slot.incumbent)) return;
  std::optional<std::string> cause = slot.incumbent ? slot.incumbent->condemned : slot.lost_to;
  retire(index, &Slot::incumbent, now);
  Slot& changed = edit(index);
  changed.incumbent = std::exchange(changed.successor, std::nullopt);
  changed.generation = generation;
  changed.vacancy = Fill{};
  changed.lost_to.reset();
  if (changed.incumbent->is<Ready>()) changed.first_try = FirstTry::succeeded;
  if (trial) {
    changed.failures = 0;
  } else if (cause) {
    ++changed.restarts;
    ++edit_header().restarts[*cause];
  }
}

bool Service::is_replacing(int index) const {
  const Slot& slot = slots_[index];
  if (slot.successor) return true;
  if (policy().overlap) return false;
  if (!slot.incumbent) return !is_vacated(slot);
  return slot.incumbent->is<Starting>() && slot.incumbent->generation == generation_for(index);
}

// Starts what the slot lacks: a successor for an outdated worker, or a worker at all.
void Service::fill(int index, int& budget, TimePoint now) {
  const Slot& slot = slots_[index];
  const int generation = generation_for(index);
  const bool active = header_.mode == Mode::active;
  const bool trial = is_on_trial(generation) && slot.generation != generation;
  const bool due = std::holds_alternative<Fill>(slot.vacancy);
  const bool outdated =
      slot.incumbent && (slot.incumbent->generation != generation || slot.incumbent->condemned);
  const bool canary = trial && index == 0;

  if (active && !policy().oneshot && !slot.successor && (trial || (outdated && due)) &&
      (budget > 0 || canary)) {
    if (policy().overlap) {
      spawn(index, &Slot::successor, generation, now);
      --budget;
    } else if (slot.incumbent) {
      edit(index).lost_to = slot.incumbent->condemned;
      retire(index, &Slot::incumbent, now);
      --budget;
    }
  }
  if (slot.incumbent) return;
  if (!policy().overlap && (slot.successor || !is_vacated(slot))) return;
  if (trial && !policy().overlap) {
    spawn(index, &Slot::successor, generation, now);
  } else if (due && (active || !policy().oneshot)) {
    const auto cause = std::exchange(edit(index).lost_to, std::nullopt);
    if (cause) {
      ++edit(index).restarts;
      ++edit_header().restarts[*cause];
    }
    spawn(index, &Slot::incumbent, slot.generation, now);
    // Its predecessor's run stands for its uptime, or workers that do short runs would never be ready.
    // A health probe would begin too early, though.
    const bool recycled = cause == "exit" && slot.failures == 0 && slot.first_try == FirstTry::succeeded;
    if (recycled && is_ready_by_uptime(spec_) && !policy().health) edit(index).incumbent->phase = Ready{now};
  }
}

void Service::spawn(int slot, Seat seat, int generation, TimePoint now) {
  const std::optional<Duration> allowed = start_allowance();
  const Starting phase{allowed ? std::optional(now + *allowed) : std::nullopt};
  const WorkerId id = outbox_.next_id++;
  edit(slot).*seat = Worker{.id = id,
                            .generation = generation,
                            .started = now,
                            .phase = phase,
                            .drain_timeout = policy().drain_timeout,
                            .stop_timeout = policy().stop_timeout};
  emit(slot, id, Spawn{generation});
}

void Service::retire(int index, Seat seat, TimePoint now) {
  if (!(slots_[index].*seat)) return;
  Slot& slot = edit(index);
  Worker& worker = slot.leaving.emplace_back(*std::exchange(slot.*seat, std::nullopt));
  worker.phase = Draining{now + worker.drain_timeout};
  emit(index, worker.id, Drain{});
}

void Service::signal(int slot, Worker& worker, TimePoint now) {
  worker.phase = Stopping{now + worker.stop_timeout};
  emit(slot, worker.id, Signal{});
}

void Service::check_ended() {
  if (header_.mode != Mode::active || is_scheduled() || header_.rollout || wanted() == 0) return;
  const bool ended = std::all_of(slots_.begin(), slots_.begin() + wanted(), [](const Slot& slot) {
    return !slot.incumbent && !slot.successor && std::holds_alternative<Rest>(slot.vacancy);
  });
  if (!ended) return;
  set_mode(Mode::ended);
  const Exit* last = failure();
  report(Report::Kind::ended, last != nullptr ? last->reason : "");
}

}  // namespace kume::core
