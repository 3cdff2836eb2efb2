#include "daemon/snapshot.h"

#include <algorithm>
#include <set>

#include "common/overloaded.h"

namespace kume::daemon {
namespace {

using core::Mode;

control::ExitView view_of(const core::Exit& exit, TimePoint now) {
  control::ExitView view{
      .reason = exit.reason, .ago = now - exit.at, .last_lines = exit.last_lines, .hint = exit.hint};
  if (exit.kind == core::Exit::Kind::code) view.code = exit.value;
  if (exit.kind == core::Exit::Kind::signal) view.signal = exit.value;
  return view;
}

const char* state_of(const core::Worker& worker, bool oneshot) {
  return std::visit(
      Overloaded{[&](const core::Starting&) { return oneshot ? "ready" : "starting"; },
                 [](const core::Ready&) { return "ready"; }, [](const core::Draining&) { return "draining"; },
                 [](const auto&) { return "stopping"; }},
      worker.phase);
}

// A row for each running worker of the slot, or one for the empty slot.
void add_rows(std::vector<control::WorkerView>& rows, const core::Service& service, int index,
              const Workers& workers, TimePoint now) {
  const core::Slot& slot = service.slots()[index];
  control::WorkerView row{
      .slot = index, .generation = slot.generation, .restarts = slot.restarts, .failures = slot.failures};
  if (slot.last_exit) row.last_exit = view_of(*slot.last_exit, now);
  if (slot.incumbent && slot.incumbent->is<core::Ready>() &&
      now - slot.incumbent->started >= service.policy().backoff.reset)
    row.failures = 0;

  const size_t before = rows.size();
  core::for_each_worker(slot, [&](const core::Worker& state) {
    const Worker* worker = workers.find(state.id);
    if (worker == nullptr || !worker->is_running()) return;
    control::WorkerView& added = rows.emplace_back(row);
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
    row.state = "exited";
  } else if (rest != nullptr) {
    row.state = rest->succeeded ? "exited" : "failed";
  } else if (const auto* backoff = std::get_if<core::Backoff>(&slot.vacancy)) {
    row.state = "backoff";
    row.retry_in = std::max(backoff->until - now, Duration::zero());
  } else {
    row.state = "starting";
  }
  rows.push_back(std::move(row));
}

control::RolloutView view_of(const core::Rollout& rollout, const core::Service& service) {
  using Stage = core::Rollout::Stage;
  const auto& slots = service.slots();
  const bool proving =
      rollout.stage == Stage::canary && slots[0].successor && slots[0].successor->is<core::Ready>();
  const char* stage = proving                             ? "proving"
                      : rollout.stage == Stage::canary    ? "canary"
                      : rollout.stage == Stage::replacing ? "replacing"
                      : rollout.stage == Stage::draining  ? "draining"
                                                          : "rolling_back";
  return {stage, rollout.target,
          static_cast<int>(std::ranges::count(slots, rollout.target, &core::Slot::generation)),
          service.wanted()};
}

// The state of a service that is active.
void judge_active(control::ServiceView& view, const core::Service& service) {
  const auto count = [&](std::string_view state) {
    return std::ranges::count(view.workers, state, &control::WorkerView::state);
  };
  const auto troubled = count("backoff") + count("failed");
  if (service.is_scheduled() && count("ready") == 0) {
    view.state = "scheduled";
    if (troubled > 0) view.note = "its last run failed";
  } else if (service.policy().oneshot) {
    view.state = troubled > 0 ? "degraded" : "running";
  } else if (count("ready") + count("exited") >= service.wanted()) {
    const bool sick = std::ranges::any_of(
        service.slots(), [](const core::Slot& slot) { return slot.incumbent && slot.incumbent->condemned; });
    view.state = sick ? "degraded" : "running";
    if (sick) view.note = "an unhealthy worker awaits its replacement";
  } else if (count("ready") > 0) {
    view.state = troubled == 0 && service.first_try() == core::FirstTry::pending ? "starting" : "degraded";
  } else {
    view.state = troubled > 0 ? "failed" : "starting";
  }
  view.as_configured = troubled == 0 && (view.state == "running" || view.state == "scheduled");
  view.ready =
      service.is_scheduled() || service.wanted() == 0 || (!service.policy().oneshot && count("ready") > 0);
}

void judge(control::ServiceView& view, const core::Service& service, const core::Cluster& cluster) {
  const core::Header& header = service.header();
  if (header.mode == Mode::active) {
    judge_active(view, service);
  } else if (header.mode == Mode::waiting) {
    view.state = "waiting";
    view.as_configured = view.ready = false;
    if (const core::Service* needed = cluster.obstacle(service)) view.note = "waiting for " + needed->name();
  } else if (header.mode == Mode::ended) {
    view.as_configured = view.ready = service.is_ready();
    view.state = view.ready ? "done" : "failed";
  } else {
    view.state = header.mode == Mode::closing || service.has_processes() ? "stopping" : "stopped";
    view.as_configured = !service.policy().autostart;
    view.ready = !service.policy().autostart || service.is_scheduled();
  }
  if (!header.rejection || !service.is_up()) return;
  const bool serving = std::ranges::any_of(view.workers, [&](const auto& row) {
    return row.state == "ready" && row.generation == header.generation;
  });
  view.note = fmt::format("the previous release is {}: the new one {}",
                          serving          ? "still running"
                          : header.rollout ? "being restored"
                                           : "not running either",
                          header.rejection->reason);
  view.as_configured = false;
}

control::ServiceView view_of(const core::Service& service, const Context& context, const Workers& workers,
                             const Sockets& sockets, const Schedules& schedules, TimePoint now) {
  const core::Header& header = service.header();
  const config::Policy& policy = service.policy();
  control::ServiceView view;
  view.name = service.name();
  view.listen = service.spec().process.listen;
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
  for (const config::Listen& listen : view.listen) {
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
  judge(view, service, context.cluster);
  return view;
}

// In the cluster's order.
std::vector<const core::Service*> services_in(const control::Scope& scope, const core::Cluster& cluster) {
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

control::Snapshot take_snapshot(const Context& context, const Workers& workers, const Sockets& sockets,
                                const Schedules& schedules, const control::Scope& scope) {
  const TimePoint now = Clock::now();
  control::Snapshot snapshot{.pid = context.root.pid,
                             .keeper_pid = context.keeper.pid(),
                             .uptime = now - context.root.started,
                             .upgrades = context.root.upgrades,
                             .config = context.surroundings.runtime_dir.config,
                             .logs = context.root.config.logs};
  const std::vector<const core::Service*> services = services_in(scope, context.cluster);
  snapshot.whole = services.size() == context.cluster.services().size();
  snapshot.services.reserve(services.size());
  for (const core::Service* service : services)
    snapshot.services.push_back(view_of(*service, context, workers, sockets, schedules, now));
  return snapshot;
}

}  // namespace kume::daemon
