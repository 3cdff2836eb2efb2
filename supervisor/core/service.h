#pragma once

#include <set>
#include <utility>

#include "core/action.h"
#include "core/evidence.h"

namespace kume::core {

// The parts of a service's state that have changed.
struct ServiceChanges {
  bool spec = false;
  bool state = false;
  std::set<int> slots;  // including ones that no longer exist
};

// One service's settings and state, with a note of what has changed. The rules that change it are functions
// in service_commands.h, worker_phases.h, slots.h and rollout.h.
class Service {
 public:
  Service(Outbox& outbox, config::Service spec, ServiceState state, std::vector<Slot> slots);

  const std::string& name() const { return spec_.name; }
  const config::Service& spec() const { return spec_; }
  const config::Service& spec_of(const Worker& worker) const;
  const config::Policy& policy() const { return spec_.policy; }
  const ServiceState& state() const { return state_; }
  const std::vector<Slot>& slots() const { return slots_; }
  int slot_count() const { return static_cast<int>(slots_.size()); }
  int wanted() const { return state_.scale.value_or(policy().workers); }
  int wanted_slots() const { return std::min(wanted(), slot_count()); }

  bool is_up() const { return state_.mode == Mode::active || state_.mode == Mode::closing; }
  bool is_down() const { return state_.mode == Mode::stopped || state_.mode == Mode::closing; }
  bool is_scheduled() const { return !policy().schedule.empty(); }
  // Whether a rollout is still judging this generation.
  bool is_on_trial(int generation) const;
  bool is_in_watched_rollout() const {
    return state_.rollout && state_.rollout->kind == Rollout::Kind::watched;
  }
  // Whether workers of this generation may yet be started without a new command.
  bool may_spawn(int generation) const;
  // Whether it is the accepted one or the one before, is being rolled out, or still has a worker.
  bool uses(int generation) const;
  bool has_processes() const;
  bool is_serving() const;
  // Its dependants may start.
  bool is_ready() const;
  // How its first try since the last `start` went. A failure counts once the worker's last lines are in.
  FirstTry first_try() const;
  // The most telling failure among its slots.
  const Exit* failure() const;
  const Worker* find(int slot, WorkerId id) const;
  // Null for a worker that is leaving.
  Role role_of(int slot, WorkerId id) const;

  void set_spec(config::Service spec);
  ServiceState& edit_state();
  Slot& edit_slot(int slot);
  Worker& edit_worker(int slot, WorkerId id);
  // Keeps a slot for each wanted worker, and beyond those only while one holds a process.
  void fit_slots();
  // A new slot is filled at once, unless the whole service has ended or runs on a schedule.
  void open_slot(int slot, bool was_ready);
  ServiceChanges take_changes() { return std::exchange(changes_, {}); }

  // The answers that its latest release was judged by. They are not saved.
  const Evidence& evidence() const { return evidence_; }
  Evidence& evidence() { return evidence_; }
  int judged_generation() const { return judged_generation_; }
  void begin_judging(int generation) {
    judged_generation_ = generation;
    evidence_ = {};
  }
  // While its requests go unanswered, a canary or a probation does not pass before this time.
  TimePoint in_doubt_until() const { return in_doubt_until_; }
  void set_in_doubt_until(TimePoint time) { in_doubt_until_ = time; }

  WorkerId last_worker_id() const { return outbox_.next_id - 1; }
  WorkerId next_worker_id() { return outbox_.next_id++; }
  void emit(int slot, WorkerId id, decltype(action::OnWorker::what) what);
  void report(decltype(Report::what) what, int slot = 0, WorkerId id = 0);
  // Once for a generation, as its workers all have the same trouble.
  void report_hint(int slot, const Worker& worker, std::optional<std::string> text);
  bool has_reported_hint(int generation) const { return hinted_generation_ == generation; }

 private:
  Outbox& outbox_;
  config::Service spec_;
  ServiceState state_;
  std::vector<Slot> slots_;
  ServiceChanges changes_;
  Evidence evidence_;
  TimePoint in_doubt_until_;
  int judged_generation_ = 0;
  int hinted_generation_ = 0;
};

}  // namespace kume::core
