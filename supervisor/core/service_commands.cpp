#include <algorithm>

#include "core/service.h"

namespace kume::core {
namespace {

void try_again(Slot& slot) {
  slot.vacancy = Fill{};
  slot.failures = 0;
  slot.first_try = FirstTry::pending;
}

}  // namespace

int Service::next_generation() { return ++edit_header().last_generation; }

void Service::start(std::optional<int> generation) {
  const bool was_up = is_up();
  Header& header = edit_header();
  header.mode = was_up ? Mode::active : Mode::waiting;
  header.stopped_by_command = false;
  if (generation) {
    header.generation = *generation;
    header.rejection.reset();
  }
  for (int i = 0; i < wanted_slots(); ++i) {
    Slot& slot = edit(i);
    if (slot.incumbent) {
      slot.first_try = slot.incumbent->is<Ready>() ? FirstTry::succeeded : FirstTry::pending;
    } else if (is_scheduled()) {
      slot.vacancy = Rest{};
      slot.first_try = FirstTry::succeeded;
    } else {
      try_again(slot);
      if (!was_up) slot.lost_to.reset();
    }
  }
}

void Service::stop(bool by_command) {
  Header& header = edit_header();
  header.mode = is_up() ? Mode::closing : Mode::stopped;
  header.stopped_by_command = header.stopped_by_command || by_command;
  header.rollout.reset();
}

void Service::kill() {
  stop(false);
  set_mode(Mode::stopped);
  for (int i = 0; i < static_cast<int>(slots_.size()); ++i) {
    Slot& slot = edit(i);
    for (const Seat seat : {&Slot::incumbent, &Slot::successor}) {
      if (slot.*seat) slot.leaving.push_back(*std::exchange(slot.*seat, std::nullopt));
    }
    for (Worker& worker : slot.leaving) {
      worker.phase = worker.is<Remains>() ? Phase(Remains{.planned = true}) : Phase(Killed{});
      emit(i, worker.id, Kill{});
    }
  }
}

void Service::scale(std::optional<int> workers) {
  const int before = wanted();
  const bool was_ready = is_ready();
  edit_header().scale = workers == policy().workers ? std::nullopt : workers;
  // A slot that was on its way out starts afresh.
  for (int i = before; i < wanted_slots(); ++i) {
    if (!slots_[i].incumbent) open_slot(i, was_ready);
  }
  fit_slots();
}

void Service::roll(int generation, bool in_reload) {
  Header& header = edit_header();
  header.rejection.reset();
  header.rejected_in_reload = in_reload;
  if (header.mode != Mode::active || policy().oneshot || wanted() == 0) {
    header.generation = generation;
    return;
  }
  header.rollout = Rollout{.target = generation};
  report(Report::Kind::rollout_started, "generation " + std::to_string(generation));
}

void Service::forget_failed_reload() {
  if (header_.rejected_in_reload) edit_header().rejection.reset();
}

void Service::end_again(int generation, const std::vector<Slot>& slots) {
  edit_header().generation = generation;
  set_mode(Mode::ended);
  for (size_t i = 0; i < std::min(slots.size(), slots_.size()); ++i) {
    edit(static_cast<int>(i)) = slots[i];
    slots_[i].leaving.clear();
  }
}

void Service::resume(TimePoint now) {
  for (int i = 0; i < static_cast<int>(slots_.size()) && !policy().oneshot; ++i) {
    for_each_worker(edit(i), [&](Worker& worker) {
      if (worker.is<Starting>()) worker.phase = Starting{now + policy().start_timeout};
    });
  }
}

void Service::retune(config::Service spec, int rank) {
  for (int i = 0; i < static_cast<int>(slots_.size()) && spec.process == spec_.process; ++i) {
    for_each_worker(edit(i), [&](Worker& worker) {
      worker.drain_timeout = spec.policy.drain_timeout;
      worker.stop_timeout = spec.policy.stop_timeout;
    });
  }
  if (spec.policy.workers != policy().workers) scale(spec.policy.workers);
  if (spec.policy.workers == wanted()) edit_header().scale.reset();
  spec_ = std::move(spec);
  changes_.spec = true;
  edit_header().rank = rank;
}

bool Service::run_again() {
  if (has_processes()) return false;
  for (int i = 0; i < wanted_slots(); ++i) {
    try_again(edit(i));
    edit(i).lost_to.reset();
  }
  return true;
}

void Service::skip_run(const std::string& why) { report(Report::Kind::skipped, why); }

void Service::set_mode(Mode mode) { edit_header().mode = mode; }

}  // namespace kume::core
