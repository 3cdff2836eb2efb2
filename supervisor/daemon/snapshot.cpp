#include "daemon/snapshot.h"

#include <algorithm>
#include <set>

#include "common/overloaded.h"
#include "config/units.h"
#include "daemon/public_text.h"

namespace kume::daemon {
namespace {

using api::RolloutStage;
using api::ServiceState;
using api::WorkerState;
using core::Mode;

api::ExitKind kind_of(core::Exit::Kind kind) {
  switch (kind) {
    case core::Exit::Kind::code:
      return api::ExitKind::code;
    case core::Exit::Kind::signal:
      return api::ExitKind::signal;
    case core::Exit::Kind::not_started:
      return api::ExitKind::not_started;
    case core::Exit::Kind::timeout:
      return api::ExitKind::timeout;
    case core::Exit::Kind::unhealthy:
      return api::ExitKind::unhealthy;
    case core::Exit::Kind::unknown:
      break;
  }
  return api::ExitKind::unknown;
}

api::ExitInfo view_of(const core::Exit& exit, TimePoint now) {
  api::ExitInfo view{.kind = kind_of(exit.kind),
                     .reason = exit.reason,
                     .public_reason = public_text(exit.reason),
                     .ago = now - exit.at,
                     .last_lines = exit.last_lines,
                     .hint = exit.hint};
  std::tie(view.summary, view.detail) = split_reason(exit.reason);
  if (exit.kind == core::Exit::Kind::code) view.code = exit.value;
  if (exit.kind == core::Exit::Kind::signal) view.signal = config::signal_name(exit.value);
  return view;
}

WorkerState state_of(const core::Worker& worker, bool oneshot) {
  return std::visit(
      Overloaded{[&](const core::Starting&) { return oneshot ? WorkerState::ready : WorkerState::starting; },
                 [](const core::Ready&) { return WorkerState::ready; },
                 [](const core::Draining&) { return WorkerState::draining; },
                 [](const auto&) { return WorkerState::stopping; }},
      worker.phase);
}

// A row for each running worker of the slot, or one for the empty slot.
void add_rows(std::vector<api::WorkerStatus>& rows, const core::Service& service, int index,
              const Workers& workers, TimePoint now) {
  const core::Slot& slot = service.slots()[index];
  api::WorkerStatus row{
      .slot = index, .generation = slot.generation, .restarts = slot.restarts, .failures = slot.failures};
  if (slot.last_exit) row.last_exit = view_of(*slot.last_exit, now);
  if (slot.incumbent && slot.incumbent->is<core::Ready>() &&
      now - slot.incumbent->started >= service.policy().backoff.reset)
    row.failures = 0;

  const size_t before = rows.size();
  core::for_each_worker(slot, [&](const core::Worker& state) {
    const Worker* worker = workers.find(state.id);
    if (worker == nullptr || !worker->is_running()) return;
    api::WorkerStatus& added = rows.emplace_back(row);
    added.pid = worker->record().pid;
    added.state = state_of(state, service.policy().oneshot);
    added.generation = state.generation;
    added.uptime = now - state.started;
    added.tag = worker->record().tag;
    added.peer = worker->record().peer;
  });
  if (rows.size() > before || index >= service.wanted()) return;

  const auto* rest = std::get_if<core::Rest>(&slot.vacancy);
  if (service.header().mode == Mode::stopped) {
    row.state = WorkerState::exited;
  } else if (rest != nullptr) {
    row.state = rest->succeeded ? WorkerState::exited : WorkerState::failed;
  } else if (const auto* backoff = std::get_if<core::Backoff>(&slot.vacancy)) {
    row.state = WorkerState::backoff;
    row.retry_in = std::max(backoff->until - now, Duration::zero());
  } else {
    row.state = WorkerState::starting;
  }
  rows.push_back(std::move(row));
}

api::RolloutStatus view_of(const core::Rollout& rollout, const core::Service& service) {
  using Stage = core::Rollout::Stage;
  const auto& slots = service.slots();
  const bool proving =
      rollout.stage == Stage::canary && slots[0].successor && slots[0].successor->is<core::Ready>();
  const RolloutStage stage = proving                             ? RolloutStage::proving
                             : rollout.stage == Stage::canary    ? RolloutStage::canary
                             : rollout.stage == Stage::replacing ? RolloutStage::replacing
                             : rollout.stage == Stage::draining  ? RolloutStage::draining
                                                                 : RolloutStage::rolling_back;
  return {stage, rollout.target,
          static_cast<int>(std::ranges::count(slots, rollout.target, &core::Slot::generation)),
          service.wanted()};
}

// The state of a service that is active.
void set_active_state(api::ServiceStatus& view, const core::Service& service) {
  const auto count = [&](WorkerState state) {
    return std::ranges::count(view.workers, state, &api::WorkerStatus::state);
  };
  const auto troubled = count(WorkerState::backoff) + count(WorkerState::failed);
  if (service.is_scheduled() && count(WorkerState::ready) == 0) {
    view.state = ServiceState::scheduled;
    if (troubled > 0) view.note = "its last run failed";
  } else if (service.policy().oneshot) {
    view.state = troubled > 0 ? ServiceState::degraded : ServiceState::running;
  } else if (count(WorkerState::ready) + count(WorkerState::exited) >= service.wanted()) {
    const bool sick = std::ranges::any_of(
        service.slots(), [](const core::Slot& slot) { return slot.incumbent && slot.incumbent->condemned; });
    view.state = sick ? ServiceState::degraded : ServiceState::running;
    if (sick) view.note = "an unhealthy worker awaits its replacement";
  } else if (count(WorkerState::ready) > 0) {
    view.state = troubled == 0 && service.first_try() == core::FirstTry::pending ? ServiceState::starting
                                                                                 : ServiceState::degraded;
  } else {
    view.state = troubled > 0 ? ServiceState::failed : ServiceState::starting;
  }
  view.as_configured =
      troubled == 0 && (view.state == ServiceState::running || view.state == ServiceState::scheduled);
  view.ready = service.is_scheduled() || service.wanted() == 0 ||
               (!service.policy().oneshot && count(WorkerState::ready) > 0);
}

void set_state(api::ServiceStatus& view, const core::Service& service, const core::Cluster& cluster) {
  const core::Header& header = service.header();
  if (header.mode == Mode::active) {
    set_active_state(view, service);
  } else if (header.mode == Mode::waiting) {
    view.state = ServiceState::waiting;
    view.as_configured = view.ready = false;
    if (const core::Service* needed = cluster.obstacle(service)) view.note = "waiting for " + needed->name();
  } else if (header.mode == Mode::ended) {
    view.as_configured = view.ready = service.is_ready();
    view.state = view.ready ? ServiceState::done : ServiceState::failed;
  } else {
    view.state = header.mode == Mode::closing || service.has_processes() ? ServiceState::stopping
                                                                         : ServiceState::stopped;
    view.as_configured = !service.policy().autostart;
    view.ready = !service.policy().autostart || service.is_scheduled();
  }
  if (!header.rejection || !service.is_up()) return;
  const bool serving = std::ranges::any_of(view.workers, [&](const auto& row) {
    return row.state == WorkerState::ready && row.generation == header.generation;
  });
  view.note = fmt::format("the previous release is {}: the new one {}",
                          serving          ? "still running"
                          : header.rollout ? "being restored"
                                           : "not running either",
                          header.rejection->reason);
  view.as_configured = false;
}

api::ServiceStatus view_of(const core::Service& service, const Context& context, const Workers& workers,
                           const Sockets& sockets, const Schedules& schedules, TimePoint now) {
  const core::Header& header = service.header();
  const config::Policy& policy = service.policy();
  api::ServiceStatus view;
  view.name = service.name();
  view.configured = policy.workers;
  view.wanted = service.wanted();
  view.stopped_by_command = header.stopped_by_command;
  view.oneshot = policy.oneshot;
  view.respawns = policy.restart != config::Restart::never && !policy.backoff.max_restarts && !policy.oneshot;
  view.generation = header.generation;
  view.restarts = header.restarts;
  view.rollouts_done = header.rollouts_done;
  view.rollouts_failed = header.rollouts_failed;
  view.logs = service.spec().logs;
  view.peer_table = context.surroundings.runtime_dir.peer_table(view.name);
  if (header.rollout) view.rollout = view_of(*header.rollout, service);
  if (!service.is_down()) view.next_run = schedules.next_run(view.name);
  for (const config::Listen& listen : service.spec().process.listen) {
    view.listen.push_back(listen.address.text());
    view.protocols.push_back(listen.http ? api::Protocol::http : api::Protocol::tcp);
    if (const Socket* socket = sockets.find(listen.address)) view.queued += socket->listener.queued();
  }
  if (const auto dropped = context.keeper.dropped().find(view.name);
      dropped != context.keeper.dropped().end()) {
    view.dropped_file_lines = dropped->second.file;
    view.dropped_console_lines = dropped->second.console;
  }
  view.workers.reserve(service.slots().size());
  for (size_t slot = 0; slot < service.slots().size(); ++slot)
    add_rows(view.workers, service, static_cast<int>(slot), workers, now);
  set_state(view, service, context.cluster);
  view.public_note = public_text(view.note);
  return view;
}

// In the cluster's order.
std::vector<const core::Service*> services_in(const server::Scope& scope, const core::Cluster& cluster) {
  if (scope.all) return cluster.in_order();
  std::vector<const core::Service*> services;
  for (const std::string& name : std::set(scope.names.begin(), scope.names.end())) {
    services.push_back(cluster.find(name));
    if (services.back() == nullptr) return cluster.in_order();
  }
  std::ranges::stable_sort(services, {}, [](const core::Service* each) { return each->header().rank; });
  return services;
}

}  // namespace

api::Status take_snapshot(const Context& context, const Workers& workers, const Sockets& sockets,
                          const Schedules& schedules, const server::Scope& scope) {
  const TimePoint now = Clock::now();
  api::Status snapshot{.supervisor = {.pid = context.root.pid,
                                      .keeper_pid = context.keeper.pid(),
                                      .uptime = now - context.root.started,
                                      .upgrades = context.root.upgrades,
                                      .config = context.surroundings.runtime_dir.config},
                       .logs = context.root.config.logs};
  const std::vector<const core::Service*> services = services_in(scope, context.cluster);
  snapshot.whole = services.size() == context.cluster.services().size();
  snapshot.services.reserve(services.size());
  for (const core::Service* service : services)
    snapshot.services.push_back(view_of(*service, context, workers, sockets, schedules, now));
  return snapshot;
}

}  // namespace kume::daemon
