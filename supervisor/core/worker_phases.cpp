#include "core/worker_phases.h"

#include <algorithm>
#include <csignal>

#include "common/overloaded.h"
#include "core/restart_policy.h"
#include "core/rollout.h"

namespace kume::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongQueue = 5s;  // clients that have waited longer are reported
// After a save, a browser's open connection must not go on reaching the old code.
constexpr Duration kWatchedGrace = 200ms;

// The slot's failures in a row, with this worker's.
int failures_with(const Service& service, int slot, const Worker& worker, TimePoint now) {
  const config::Policy& policy = service.policy();
  const bool lasted = now - worker.started >= policy.backoff.reset && (worker.is<Ready>() || policy.oneshot);
  return lasted ? 1 : service.slots()[slot].failures + 1;
}

// Where the replacement must wait for this worker to end, new clients would queue for as long as an idle
// connection lasts. So it serves them until its idle connections have gone, and drains only then.
bool would_hold_up_clients(const Service& service, int slot, const Worker& worker) {
  const config::Service& spec = service.spec_of(worker);
  return !spec.policy.overlap && !spec.process.listen.empty() && spec.policy.drain_timeout > 0s &&
         service.is_up() && service.wanted() == 1 && slot == 0 && worker.is<Ready>() &&
         !service.slots()[slot].is_last_exit_of(worker.id) && !service.is_in_watched_rollout();
}

action::Stop stop_action(const config::Policy& policy) {
  return {policy.stop_signal, policy.stop_scope, policy.stop_timeout / 2};
}

// On probation a release is suspected if a worker turns unhealthy, a slot keeps failing, or three have
// crashed.
void count_failure(Service& service, int index, const Worker& worker, const Exit& exit) {
  const Cause cause = cause_of(service.policy(), exit);
  if (service.policy().oneshot || cause == Cause::listener) return;
  note_failure(service.edit_slot(index), exit);
  if (!service.state().probation || worker.generation != service.state().generation) return;
  const auto has_crashed = [](const Slot& slot) {
    return std::ranges::count(slot.recent_failures, false, &RecentFailure::killed) > 0;
  };
  const Slot& slot = service.slots()[index];
  const auto* ended = std::get_if<NoRestart>(&slot.restart);
  if (cause == Cause::health || cause == Cause::watchdog || keeps_failing(service.policy(), slot, exit.at) ||
      (ended != nullptr && !was_killed(exit)) || std::ranges::count_if(service.slots(), has_crashed) >= 3)
    suspect_release(service, exit);
}

// The worker has left its role unasked, and `exit` is the slot's last.
void count_loss(Service& service, int index, Role role, const Worker& worker, const Exit& exit) {
  const config::Policy& policy = service.policy();
  const ServiceState& state = service.state();
  Slot& slot = service.edit_slot(index);
  service.report(report::Lost{exit, is_success(policy, exit)}, index, worker.id);
  const bool on_trial = service.is_on_trial(worker.generation);
  const bool rejected =
      state.rollout && worker.generation == state.rollout->target && worker.generation != state.generation;
  if (!on_trial && rejected) return;

  if (is_recycling(service.spec(), worker, exit, on_trial)) {
    if (role == &Slot::replacement) {  // a whole run proves it
      retire(service, index, &Slot::current, exit.at);
      slot.generation = worker.generation;
    }
    slot.failures = 0;
    slot.restart = after_recycling(policy, worker, exit);
    slot.restart_cause = Cause::exit;
    slot.first_try = FirstTry::succeeded;
    return;
  }
  // One SIGKILL is as likely to be an operator's or the kernel's doing as the release's.
  if (on_trial && (!was_killed(exit) || std::exchange(service.edit_state().rollout->forgave_kill, true)))
    return reject_rollout(service, exit);
  if (on_trial) {
    if (role == &Slot::current) slot.restart = RestartNow{};
    if (role == &Slot::current) slot.restart_cause = Cause::crash;
    return;
  }

  slot.failures = failures_with(service, index, worker, exit.at);
  if (role == &Slot::replacement) {
    slot.restart = Backoff{exit.at + restart_delay(policy, slot.failures + 1, worker.id)};
    if (slot.current) slot.current->outdated = false;
  } else {
    slot.restart = after_exit(policy, exit, slot.failures);
    slot.restart_cause = cause_of(policy, exit);
    const auto* ended = std::get_if<NoRestart>(&slot.restart);
    const bool finished = ended != nullptr && ended->succeeded;
    if (finished) slot.failures = 0;
    if (slot.first_try == FirstTry::pending)
      slot.first_try = finished ? FirstTry::succeeded : FirstTry::failed;
  }
  if (slot.failures == kCrashLoop) service.report(report::CrashLoop{exit.how}, index, worker.id);
  // An unhealthy worker has been counted already.
  if (slot.failures > 0 && !worker.unhealthy) count_failure(service, index, worker, exit);
}

}  // namespace

void spawn(Service& service, int slot, Role role, int generation, TimePoint now) {
  const config::Policy& policy = service.policy();
  const std::optional<Duration> allowed = policy.oneshot ? policy.timeout : policy.start_timeout;
  auto& worker = service.edit_slot(slot).*role;
  worker = Worker{service.next_worker_id(), generation, now,
                  Starting{allowed ? std::optional(now + *allowed) : std::nullopt}};
  repeat_spawn(service, slot, *worker);
}

bool must_pass_health(const Service& service, int slot, const Worker& worker) {
  if (!service.spec_of(worker).policy.health) return false;
  if (const auto& current = service.slots()[slot].current; current && current->outdated) return true;
  const auto& rollout = service.state().rollout;
  return service.is_on_trial(worker.generation) &&
         (rollout->stage == Rollout::Stage::canary || rollout->kind == Rollout::Kind::judged);
}

void repeat_spawn(Service& service, int slot, const Worker& worker) {
  action::Spawn spawning{.generation = worker.generation,
                         .keep_original = worker.generation < service.state().last_generation,
                         .gated = must_pass_health(service, slot, worker)};
  for_each_worker(service.slots()[slot], [&](const Worker& other) {
    if (other.id < worker.id && !other.is<Exited>()) spawning.predecessor = other.id;
  });
  service.emit(slot, worker.id, spawning);
}

void mark_started(Service& service, int slot, WorkerId id, TimePoint now) {
  Worker& worker = service.edit_worker(slot, id);
  const Duration delay = now - std::exchange(worker.started, now);
  service.report(report::Started{worker.generation}, slot, id);
  auto* starting = std::get_if<Starting>(&worker.phase);
  if (starting != nullptr && starting->deadline) *starting->deadline += delay;
  if (starting != nullptr && starting->proven) worker.phase = Ready{now};
}

void mark_ready(Service& service, int slot, WorkerId id, TimePoint now) {
  service.edit_worker(slot, id).phase = Ready{now};
  if (service.role_of(slot, id) == &Slot::current && service.slots()[slot].first_try == FirstTry::pending)
    service.edit_slot(slot).first_try = FirstTry::succeeded;
  service.report(report::Ready{}, slot, id);
}

void retire(Service& service, int index, Role role, TimePoint now) {
  if (!(service.slots()[index].*role)) return;
  Slot& slot = service.edit_slot(index);
  Worker& worker = slot.leaving.emplace_back(*std::exchange(slot.*role, std::nullopt));
  if (!would_hold_up_clients(service, index, worker)) return drain(service, index, worker, now);
  worker.phase = WindingDown{now + service.spec_of(worker).policy.drain_timeout};
  repeat_action(service, index, worker);
}

void drain(Service& service, int index, Worker& worker, TimePoint now, bool overdue) {
  const config::Policy& policy = service.spec_of(worker).policy;
  const Slot& slot = service.slots()[index];
  // Why it never got ready is best seen while it still runs.
  const bool late = slot.is_last_exit_of(worker.id) && slot.last_exit->is<ending::TimedOut>();
  worker.phase = Draining{now + policy.drain_timeout};
  const bool requests_only = service.is_in_watched_rollout();
  const Duration grace = requests_only ? std::min(policy.drain_grace, kWatchedGrace) : policy.drain_grace;
  service.emit(index, worker.id, action::Drain{grace, overdue, late, requests_only});
}

void send_stop_signal(Service& service, int slot, Worker& worker, TimePoint now) {
  const config::Policy& policy = service.spec_of(worker).policy;
  action::Stop stop = stop_action(policy);
  const Duration waited = now - (std::get<Draining>(worker.phase).deadline - policy.drain_timeout);
  if (waited > kLongQueue && !policy.overlap && service.is_up() && !service.is_serving())
    stop.queued_for = waited;
  worker.phase = Stopping{now + policy.stop_timeout};
  service.emit(slot, worker.id, stop);
}

void extend_deadline(Worker& worker, TimePoint until) {
  if (auto* starting = std::get_if<Starting>(&worker.phase); starting != nullptr && starting->deadline)
    starting->deadline = std::max(*starting->deadline, until);
  if (auto* stopping = std::get_if<Stopping>(&worker.phase))
    stopping->deadline = std::max(stopping->deadline, until);
}

void mark_unhealthy(Service& service, int index, WorkerId id, Ending why, TimePoint now) {
  const Role role = service.role_of(index, id);
  if (role == nullptr || (service.slots()[index].*role)->unhealthy) return;
  service.report(report::Unhealthy{why}, index, id);
  const Worker& worker = *(service.slots()[index].*role);
  const Exit exit{why, id, now};
  const bool at_fault = !exit.is<ending::LostListener>();
  const int failures = at_fault ? failures_with(service, index, worker, now) : 0;
  const RestartState next = at_fault ? after_exit(service.policy(), exit, failures) : RestartNow{};
  if (role != &Slot::current || !worker.is<Ready>() || service.is_on_trial(worker.generation) ||
      std::holds_alternative<NoRestart>(next)) {
    return give_up_on(service, index, role, std::move(why), now);
  }
  Slot& slot = service.edit_slot(index);
  slot.current->unhealthy = cause_of(service.policy(), exit);
  slot.last_exit = exit;
  slot.failures = failures;
  slot.restart = next;
  if (failures == kCrashLoop) service.report(report::CrashLoop{why}, index, id);
  count_failure(service, index, worker, exit);
}

void give_up_on(Service& service, int slot, Role role, Ending why, TimePoint now) {
  const Worker worker = *(service.slots()[slot].*role);
  const Exit exit{std::move(why), worker.id, now};
  service.edit_slot(slot).last_exit = exit;
  retire(service, slot, role, now);
  count_loss(service, slot, role, worker, exit);
}

bool may_have_daemonized(const Service& service, const Worker& worker, const Ending& how, TimePoint now) {
  const config::Policy& policy = service.spec_of(worker).policy;
  const auto* exited = std::get_if<ending::Code>(&how);
  return (worker.is<Starting>() || worker.is<Ready>()) && exited != nullptr && exited->code == 0 &&
         policy.restart == config::Restart::always && !policy.oneshot &&
         now - worker.started < policy.min_uptime;
}

void mark_exited(Service& service, int index, WorkerId id, const event::Ended& ended, TimePoint now) {
  const Worker worker = *service.find(index, id);
  if (worker.is<Exited>()) return;
  const config::Policy& policy = service.spec_of(worker).policy;
  const Exit exit{ended.how, id, now,
                  ended.left_descendants && may_have_daemonized(service, worker, ended.how, now)};
  Exited phase{.deadline = now + policy.stop_timeout, .succeeded = is_success(policy, exit)};
  Slot& slot = service.edit_slot(index);

  if (const Role role = service.role_of(index, id)) {
    if (exit.daemonized) service.report_hint(index, worker, std::nullopt);
    (slot.*role).reset();
    slot.leaving.push_back(worker);
    slot.last_exit = exit;
    count_loss(service, index, role, worker, exit);
  } else {
    phase.planned = true;
    if (const auto* stopping = std::get_if<Stopping>(&worker.phase)) phase.deadline = stopping->deadline;
    if (worker.is<Killed>()) phase.deadline.reset();
    service.report(report::Stopped{exit.how}, index, id);
    // A worker that was replaced says nothing about its slot, and a failure stays on record.
    if (!service.is_up() && !slot.is_last_exit_of(id)) slot.last_exit = exit;
  }
  Worker& exited = service.edit_worker(index, id);
  exited.phase = phase;
  repeat_action(service, index, exited);
}

void repeat_action(Service& service, int index, const Worker& worker) {
  const config::Policy& policy = service.spec_of(worker).policy;
  const Slot& slot = service.slots()[index];
  const auto emit = [&](auto what) { service.emit(index, worker.id, what); };
  std::visit(Overloaded{
                 [](const Starting&) {},
                 [](const Ready&) {},
                 [&](const WindingDown&) { emit(action::WindDown{}); },
                 [&](const Draining&) { emit(action::Drain{policy.drain_grace}); },
                 [&](const Stopping&) { emit(stop_action(policy)); },
                 [&](const Killed&) { emit(action::Kill{}); },
                 [&](const Exited& exited) {
                   const bool unexplained = slot.is_last_exit_of(worker.id) && slot.last_exit->hint.empty() &&
                                            !slot.last_exit->daemonized;
                   emit(action::Sweep{exited.deadline ? policy.stop_signal : SIGKILL, exited.planned,
                                      exited.succeeded, unexplained});
                 },
             },
             worker.phase);
}

}  // namespace kume::core
