#include "runtime/snapshot.h"

#include <algorithm>
#include <set>

#include "common/overloaded.h"
#include "core/restart_policy.h"
#include "runtime/words.h"

namespace kume::runtime {
namespace {

using api::RolloutStage;
using api::ServiceState;
using api::WorkerState;
using core::Mode;

api::ExitInfo view_of(const core::Exit& exit, TimePoint now) {
  api::ExitInfo view = describe(exit.how);
  view.ago = now - exit.at;
  view.last_lines = exit.last_lines;
  view.hint = hint_of(exit);
  return view;
}

WorkerState state_of(const core::Worker& worker, bool oneshot) {
  return std::visit(
      Overloaded{[&](const core::Starting&) { return oneshot ? WorkerState::ready : WorkerState::starting; },
                 [](const core::Ready&) { return WorkerState::ready; },
                 [](const core::WindingDown&) { return WorkerState::draining; },
                 [](const core::Draining&) { return WorkerState::draining; },
                 [](const auto&) { return WorkerState::stopping; }},
      worker.phase);
}

// A row for each running worker of the slot, or one for the empty slot.
void add_rows(std::vector<api::WorkerStatus>& rows, const core::Service& service, int index,
              const StatusSources& sources, TimePoint now) {
  const core::Slot& slot = service.slots()[index];
  api::WorkerStatus row{
      .slot = index, .generation = slot.generation, .restarts = slot.restarts, .failures = slot.failures};
  if (slot.last_exit) row.last_exit = view_of(*slot.last_exit, now);
  if (slot.current && slot.current->is<core::Ready>() &&
      now - slot.current->started >= service.policy().backoff.reset)
    row.failures = 0;

  const size_t before = rows.size();
  core::for_each_worker(slot, [&](const core::Worker& state) {
    const WorkerProcess* worker = sources.processes.find(state.id);
    if (worker == nullptr || !worker->running) return;
    api::WorkerStatus& added = rows.emplace_back(row);
    added.pid = worker->record.pid;
    added.state = state_of(state, service.policy().oneshot);
    added.generation = state.generation;
    added.uptime = now - state.started;
    added.tag = worker->record.tag;
    if (worker->cgroup) added.cgroup = worker->cgroup->path();
    added.peer = worker->record.peer;
    added.port = worker->record.port;
    if (const proxy::PortWatch* port = sources.proxied.port_watch(state.id))
      added.exposed = port->is_exposed();
  });
  if (rows.size() > before || index >= service.wanted()) return;

  const auto* ended = std::get_if<core::NoRestart>(&slot.restart);
  if (service.state().mode == Mode::stopped) {
    row.state = WorkerState::exited;
  } else if (ended != nullptr) {
    row.state = ended->succeeded ? WorkerState::exited : WorkerState::failed;
  } else if (const auto* backoff = std::get_if<core::Backoff>(&slot.restart)) {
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
      rollout.stage == Stage::canary && slots[0].replacement && slots[0].replacement->is<core::Ready>();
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
        service.slots(), [](const core::Slot& slot) { return slot.current && slot.current->unhealthy; });
    view.state = sick ? ServiceState::degraded : ServiceState::running;
    if (sick) view.note = "an unhealthy worker awaits its replacement";
    if (const auto stopped = std::ranges::count_if(service.slots(), &core::Slot::is_stopped);
        !sick && stopped > 0)
      view.note = counted(static_cast<int>(stopped), "worker") + " stopped by command";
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

// Between its failures such a service would look well.
void note_instability(api::ServiceStatus& view, const core::Service& service, TimePoint now) {
  const auto slot = std::ranges::find_if(service.slots(), [&](const core::Slot& each) {
    return each.last_exit && core::keeps_failing(service.policy(), each, now);
  });
  if (slot == service.slots().end() ||
      (view.state != ServiceState::running && view.state != ServiceState::starting))
    return;
  const api::ExitInfo why = describe(slot->last_exit->how);
  const std::string start =
      fmt::format("worker {} keeps failing; the last time it ", slot - service.slots().begin());
  view.state = ServiceState::unstable;
  view.as_configured = false;
  view.note = start + why.reason;
  view.public_note = start + why.public_reason;
}

void set_state(api::ServiceStatus& view, const core::Service& service, const core::Services& cluster,
               TimePoint now) {
  const core::ServiceState& state = service.state();
  if (state.mode == Mode::active) {
    set_active_state(view, service);
  } else if (state.mode == Mode::waiting) {
    view.state = ServiceState::waiting;
    view.as_configured = view.ready = false;
    if (const core::Service* needed = cluster.obstacle(service)) view.note = "waiting for " + needed->name();
  } else if (state.mode == Mode::ended) {
    view.as_configured = view.ready = service.is_ready();
    view.state = view.ready ? ServiceState::done : ServiceState::failed;
  } else {
    view.state = state.mode == Mode::closing || service.has_processes() ? ServiceState::stopping
                                                                        : ServiceState::stopped;
    view.as_configured = !service.policy().autostart;
    view.ready = !service.policy().autostart || service.is_scheduled();
  }
  view.public_note = view.note;
  if (state.mode == Mode::active) note_instability(view, service, now);
  if (!state.rejection || !service.is_up() || (state.rejection->excused && !view.as_configured)) return;
  const core::Rejection& rejection = *state.rejection;
  const bool serving = std::ranges::any_of(view.workers, [&](const auto& row) {
    return row.state == WorkerState::ready && row.generation != rejection.generation;
  });
  const char* previous = serving ? "still running" : state.rollout ? "being restored" : "not running either";
  const char* subject = core::is_of_release(rejection.exit.how) ? "was rolled back, as " : "";
  const std::string start =
      rejection.going_back ? "the rollback failed: the earlier release "
                           : fmt::format("the previous release is {}: the new one {}", previous, subject);
  const api::ExitInfo why = describe(rejection.exit.how);
  view.note = start + why.reason;
  view.public_note = start + why.public_reason;
  view.as_configured = rejection.excused;
}

api::ProxyStatus view_of(const proxy::Traffic& traffic, const config::Process& process) {
  api::ProxyStatus view{traffic.requests, traffic.errors, traffic.active,
                        api::Milliseconds(traffic.latency_ms)};
  for (const config::Listen& listen : process.listen)
    view.listeners.push_back({listen.tls.has_value(), listen.hosts, listen.redirect});
  return view;
}

api::ServiceStatus view_of(const core::Service& service, const StatusSources& sources, TimePoint now) {
  const core::ServiceState& state = service.state();
  const config::Policy& policy = service.policy();
  api::ServiceStatus view;
  view.name = service.name();
  view.configured = policy.workers;
  view.wanted = service.wanted();
  view.stopped_by_command = state.stopped_by_command;
  view.oneshot = policy.oneshot;
  view.tty = service.spec().process.tty;
  view.respawns = policy.restart != config::Restart::never && !policy.backoff.max_restarts && !policy.oneshot;
  view.generation = state.generation;
  for (const auto& [cause, count] : state.restarts) view.restarts.emplace(name_of(cause), count);
  view.rollouts_done = state.rollouts_done;
  view.rollouts_failed = state.rollouts_failed;
  view.logs = service.spec().logs;
  view.peer_table = sources.runtime_dir.peer_table(view.name);
  if (state.rollout) view.rollout = view_of(*state.rollout, service);
  // A job that is running keeps the generation that it began with.
  const bool job_runs = policy.oneshot && service.slot_count() > 0 && service.slots()[0].current;
  if (const auto release = sources.releases.find(
          view.name, job_runs ? service.slots()[0].current->generation : state.generation);
      release && !config::is_built_in(view.name)) {
    const std::string& link = release->link.path;
    view.release = {release->root(), link.empty() ? "" : deploys::short_name(link, release->root()),
                    release->commit};
    if (state.probation) view.release->probation = std::max(state.probation->until - now, Duration::zero());
  }
  if (!service.is_down()) view.next_run = sources.schedules.next_run(view.name);
  for (const config::Listen& listen : service.spec().process.listen) {
    view.listen.push_back(listen.address.text());
    view.protocols.push_back(listen.http ? api::Protocol::http : api::Protocol::tcp);
    if (const auto socket = sources.listeners.find(listen.address)) view.queued += socket->listener.queued();
  }
  if (service.spec().process.pass == config::Pass::proxy) {
    const proxy::Traffic traffic = sources.proxied.traffic(view.name);
    view.proxy = view_of(traffic, service.spec().process);
    view.queued += static_cast<int>(traffic.waiting);
  }
  view.answers = sources.answers.totals(service.spec());
  if (const auto dropped = sources.keeper.dropped().find(view.name);
      dropped != sources.keeper.dropped().end()) {
    view.dropped_file_lines = dropped->second.file;
    view.dropped_console_lines = dropped->second.console;
  }
  view.workers.reserve(service.slots().size());
  for (size_t slot = 0; slot < service.slots().size(); ++slot)
    add_rows(view.workers, service, static_cast<int>(slot), sources, now);
  set_state(view, service, sources.cluster.services(), now);
  return view;
}

// In the cluster's order.
std::vector<const core::Service*> services_in(const server::Scope& scope, const core::Services& cluster) {
  if (scope.all) return cluster.in_order();
  std::vector<const core::Service*> services;
  for (const std::string& name : std::set(scope.names.begin(), scope.names.end())) {
    services.push_back(cluster.find(name));
    if (services.back() == nullptr) return cluster.in_order();
  }
  std::ranges::stable_sort(services, {}, [](const core::Service* each) { return each->state().rank; });
  return services;
}

}  // namespace

api::Status take_snapshot(const StatusSources& sources, const server::Scope& scope) {
  const TimePoint now = Clock::now();
  api::Status snapshot{
      .supervisor = {.pid = sources.supervisor.pid,
                     .keeper_pid = sources.keeper.pid(),
                     .uptime = now - sources.supervisor.started,
                     .state = sources.cluster.is_shutting_down() ? api::SupervisorState::stopping
                              : sources.cluster.is_starting_up() ? api::SupervisorState::starting
                                                                 : api::SupervisorState::running,
                     .upgrades = sources.supervisor.upgrades,
                     .config = sources.runtime_dir.config},
      .logs = sources.cluster.settings().logs,
      .state_dir = sources.state_dir};
  const std::vector<const core::Service*> services = services_in(scope, sources.cluster.services());
  snapshot.whole = services.size() == sources.cluster.services().all().size();
  snapshot.services.reserve(services.size());
  for (const core::Service* service : services) snapshot.services.push_back(view_of(*service, sources, now));
  return snapshot;
}

}  // namespace kume::runtime
