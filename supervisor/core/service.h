#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/spec.h"
#include "core/action.h"
#include "core/state.h"

namespace kume::core {

// The parts of a service's state that have changed.
struct Changes {
  bool spec = false;
  bool header = false;
  std::set<int> slots;  // including ones that no longer exist
};

// One service's lifecycle. It makes no system call and reads no clock. Commands and events only change
// the state; `reconcile` then compares that with what is wanted, and puts the actions in the outbox.
class Service {
 public:
  Service(Outbox& outbox, config::Service spec, Header header = {}, std::vector<Slot> slots = {});

  const std::string& name() const { return spec_.name; }
  const config::Service& spec() const { return spec_; }
  const config::Policy& policy() const { return spec_.policy; }
  const Header& header() const { return header_; }
  const std::vector<Slot>& slots() const { return slots_; }

  // Commands (service_commands.cpp).
  int next_generation();
  // Starts it when its dependencies are ready. If it is up already, its empty slots try again now.
  void start(std::optional<int> generation);
  void stop(bool by_command);
  void kill();
  void scale(std::optional<int> workers);
  // Replaces the workers, behind a canary. Where there are none to replace, it just takes the generation.
  void roll(int generation, bool in_reload = false);
  // The file is back to what runs, so a reload that failed no longer matters.
  void forget_failed_reload();
  // Puts a service that had ended back as it was. It must be stopped, with no process left.
  void end_again(int generation, const std::vector<Slot>& slots);
  // Time without a supervisor does not count against workers that are starting.
  void resume(TimePoint now);
  void retune(config::Service spec, int rank);
  // Runs a oneshot again. False if it is still running.
  bool run_again();
  void skip_run(const std::string& why);
  void set_mode(Mode mode);

  // Events (service_events.cpp). One about a worker that has moved on is ignored.
  void ready(int slot, WorkerId id, TimePoint now);
  void drained(int slot, WorkerId id, TimePoint now);
  void exited(int slot, Exit exit);
  void last_words(int slot, WorkerId id, const std::vector<std::string>& lines, const std::string& hint);
  void gone(int slot, WorkerId id);
  void condemn(int slot, WorkerId id, const std::string& cause, const std::string& detail, TimePoint now);
  // A worker that is starting or stopping asks for more time. It never gets less.
  void extend_deadline(int slot, WorkerId id, TimePoint until);
  void set_drain_deadline(int slot, WorkerId id, TimePoint until);
  void count_losses(int connections_cut, int work_lost);

  // service_reconcile.cpp
  void reconcile(TimePoint now);
  std::optional<TimePoint> deadline() const;  // when to reconcile again, if nothing happens before
  Changes take_changes() { return std::exchange(changes_, {}); }

  // Questions (service.cpp).
  int wanted() const { return header_.scale.value_or(policy().workers); }
  bool is_up() const { return header_.mode == Mode::active || header_.mode == Mode::closing; }
  bool is_scheduled() const { return !policy().schedule.empty(); }
  bool is_down() const { return header_.mode == Mode::stopped || header_.mode == Mode::closing; }
  // Whether workers of this generation may yet be started without a new command.
  bool may_spawn(int generation) const;
  bool has_processes() const;
  // Its dependants may start.
  bool is_ready() const;
  // How its first try since the last `start` went. A failure counts once the worker's last words are in.
  FirstTry first_try() const;
  // The most telling failure among its slots.
  const Exit* failure() const;
  const Worker* find(int slot, WorkerId id) const;

 private:
  using Seat = std::optional<Worker> Slot::*;

  Slot& edit(int slot);
  Header& edit_header();
  Worker* edit_worker(int slot, WorkerId id);
  void emit(int slot, WorkerId id, decltype(Action::what) what);
  void report(Report::Kind kind, std::string detail, int slot = -1, WorkerId id = 0);
  void fit_slots();
  void open_slot(int slot, bool was_ready);
  std::optional<Duration> start_allowance() const {
    return policy().oneshot ? policy().timeout : policy().start_timeout;
  }
  int wanted_slots() const { return std::min(wanted(), static_cast<int>(slots_.size())); }

  Seat seat_of(int slot, WorkerId id) const;
  void lose(int slot, Seat seat, const Worker& worker, const Exit& exit, const std::string& cause);
  int failures_with(int slot, const Worker& worker, TimePoint now) const;
  void give_up_on(int slot, Seat seat, Exit::Kind kind, const std::string& reason, const std::string& cause,
                  TimePoint now);

  void expire(int slot, TimePoint now);
  void promote(int slot, TimePoint now);
  void fill(int slot, int& budget, TimePoint now);
  void spawn(int slot, Seat seat, int generation, TimePoint now);
  void retire(int slot, Seat seat, TimePoint now);
  void signal(int slot, Worker& worker, TimePoint now);
  bool is_replacing(int slot) const;
  void check_ended();

  // service_rollout.cpp
  int generation_for(int slot) const;
  bool is_on_trial(int generation) const;
  std::optional<TimePoint> proven_at(int slot) const;
  bool advance_rollout();
  void reject(const Exit& exit);

  Outbox& outbox_;
  config::Service spec_;
  Header header_;
  std::vector<Slot> slots_;
  Changes changes_;
};

// Calls `visit` with each worker of the slot.
template <class SlotType, class Visit>
void for_each_worker(SlotType& slot, const Visit& visit) {
  if (slot.incumbent) visit(*slot.incumbent);
  if (slot.successor) visit(*slot.successor);
  for (auto& worker : slot.leaving) visit(worker);
}

}  // namespace kume::core
