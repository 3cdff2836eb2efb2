#include "core/cluster.h"

#include <algorithm>
#include <csignal>

#include "common/overloaded.h"
#include "core/service_commands.h"
#include "core/worker_phases.h"

namespace kume::core {
namespace {

using namespace std::chrono_literals;
using Verb = Command::Verb;

constexpr Duration kPatienceAfterKill = 10s;

template <class Visit>
void for_each_worker_of(const Service& service, const Visit& visit) {
  for (int slot = 0; slot < service.slot_count(); ++slot)
    for_each_worker(service.slots()[slot], [&](const Worker& worker) { visit(slot, worker); });
}

// Calls `change` on each record of how this worker ended. False if there is none.
template <class Change>
bool edit_exits(Service& service, const WorkerRef& worker, const Change& change) {
  const auto& rejection = service.state().rejection;
  const auto& rollout = service.state().rollout;
  if (rejection && rejection->exit.worker == worker.id) change(service.edit_state().rejection->exit);
  if (rollout && rollout->suspicion && rollout->suspicion->worker == worker.id)
    change(*service.edit_state().rollout->suspicion);
  const bool last = service.slots()[worker.slot].is_last_exit_of(worker.id);
  if (last) change(*service.edit_slot(worker.slot).last_exit);
  return last;
}

}  // namespace

Cluster::Cluster(WorkerId first_id, SavedCluster saved) : outbox_{.next_id = first_id} {
  commands_.set_settings(std::move(saved.state.settings));
  for (auto& [name, service] : saved.services)
    services_.add(std::move(service.spec), std::move(service.state), std::move(service.slots));
  if (saved.state.exit_status) services_.shut_down(*saved.state.exit_status);
  for (auto& [id, operation] : saved.operations) commands_.restore(std::move(operation));
}

Cluster::Output Cluster::step(std::vector<Event> events, TimePoint now) {
  const bool was_shutting_down = is_shutting_down();
  for (Event& event : events) handle(event, now);
  readiness_.expire(now);
  health_.expire(now);
  verdicts_.judge(now);
  boot_.expire(commands_, now);
  gave_up_ = give_up_at_ && now >= *give_up_at_;
  do {
    services_.reconcile(now);
    if (is_shutting_down()) commands_.abort_all();
  } while (commands_.advance(boot_.preparing()) || advance_start_up());

  for (const std::string& name : services_.changed()) verdicts_.refresh(name);
  Changes changes{commands_.take_settings_changed() || is_shutting_down() != was_shutting_down,
                  services_.take_changes(), commands_.take_changes()};
  for (const auto& [name, changed] : changes.services) {
    const Service* service = services_.find(name);
    if (service == nullptr) continue;
    // An undone reload may leave a service that has never started.
    if (service->state().generation == 0 && service->state().mode == Mode::ended)
      boot_.look_at(now + kBootRetry);
    if (changed.spec)
      for_each_worker_of(*service, [&](int, const Worker& each) { health_.refresh(each.id, now); });
  }
  return {std::exchange(outbox_.actions, {}), std::move(changes)};
}

std::optional<TimePoint> Cluster::deadline() const {
  const auto checks = earlier(earlier(readiness_.deadline(), health_.deadline()), verdicts_.deadline());
  return earlier(earlier(services_.deadline(), checks),
                 earlier(boot_.deadline(), gave_up_ ? std::nullopt : give_up_at_));
}

bool Cluster::may_need(const std::string& name, int generation) const {
  const Service* service = services_.find(name);
  return (service != nullptr && service->may_spawn(generation)) || commands_.holds(name, generation);
}

bool Cluster::has_finished() const {
  return is_shutting_down() && std::ranges::none_of(services_.all(), [](const auto& entry) {
           return entry.second.has_processes();
         });
}

void Cluster::handle(Event& event, TimePoint now) {
  std::visit(Overloaded{
                 [&](const event::OfWorker& each) { handle(each, now); },
                 [&](event::Booted& booted) {
                   boot_.begin(booted, now);
                   booted.config.services = {};
                   commands_.set_settings(std::move(booted.config));
                   begin_start_up();
                 },
                 [&](const event::Resumed& resumed) { resume(resumed, now); },
                 [&](event::Commanded& each) {
                   if (each.command.verb == Verb::shutdown)
                     return shut_down(std::nullopt, each.command.kill, now);
                   if (each.command.verb == Verb::signal) return send_signal(each.id, each.command);
                   commands_.submit(each.id, std::move(each.command), std::move(each.move));
                 },
                 [&](const event::Terminated& each) {
                   const bool again = is_shutting_down() && !start_afresh_;
                   shut_down(each.signal, again && each.signal != SIGTERM, now);
                 },
                 [&](const event::ScheduleDue& due) {
                   if (services_.find(due.service) != nullptr) services_.run_scheduled(due.service);
                 },
                 [&](const event::ConfigLoaded& loaded) { commands_.on_config_loaded(loaded); },
                 [&](const event::Prepared& prepared) {
                   prepared.id == kBoot ? boot_.on_prepared(prepared, now) : commands_.on_prepared(prepared);
                 },
                 [&](const event::UpgradeFailed& failed) { commands_.on_upgrade_failed(failed); },
             },
             event);
}

void Cluster::handle(const event::OfWorker& event, TimePoint now) {
  const WorkerRef& ref = event.worker;
  const Worker* worker = services_.find(ref);
  if (worker == nullptr) return;
  const int slot = ref.slot;
  const WorkerId id = ref.id;
  const auto service = [&]() -> Service& { return services_.edit(ref.service); };
  const auto tell = [&](auto what) { services_.at(ref.service).report(std::move(what), slot, id); };
  const auto end = [&](const event::Ended& ended) {
    readiness_.remove(id);
    health_.remove(id);
    mark_exited(service(), slot, id, ended, now);
  };

  std::visit(
      Overloaded{
          [&](const event::Started& started) {
            if (worker->is<Exited>()) return;
            if (started.adopted) {
              repeat_action(service(), slot, *worker);
            } else {
              // Reconciling looks at every slot, and nothing follows from a start unless the worker is ready
              // with it.
              mark_started(services_.at(ref.service), slot, id, now);
              worker->is<Ready>() ? void(service()) : services_.touch(ref.service);
            }
            health_.add(ref, now);
            readiness_.add(ref, started.observed, now);
          },
          [&](const event::NeverSpawned&) {
            const bool wanted =
                service().role_of(slot, id) != nullptr && service().may_spawn(worker->generation);
            wanted ? repeat_spawn(service(), slot, *worker) : end({ending::Cancelled{}});
          },
          [&](const event::SaidReady&) { readiness_.on_said_ready(id, now); },
          [&](const event::Accepting& accepting) { readiness_.on_accepting(id, accepting.unseen, now); },
          [&](const event::LibraryChecked& checked) {
            readiness_.on_library_checked(id, checked.loaded, now);
          },
          [&](const event::ProbeEnded& result) {
            if (result.purpose == ProbePurpose::health) return health_.on_probe_ended(id, result, now);
            readiness_.on_probe_ended(id, result, now);
          },
          [&](const event::ProbeBlocked&) { readiness_.on_probe_blocked(id); },
          [&](const event::AskedForTime& asked) {
            extend_deadline(service().edit_worker(slot, id), now + asked.more);
          },
          [&](const event::FedWatchdog&) { health_.on_watchdog_fed(id, now); },
          [&](const event::TriggeredWatchdog&) {
            mark_unhealthy(service(), slot, id, ending::TriggeredWatchdog{}, now);
          },
          [&](const event::NotificationsRead&) { health_.on_notifications_read(id, now); },
          [&](const event::MemoryMeasured& measured) { health_.on_memory_measured(id, measured.bytes, now); },
          [&](const event::Answered& answered) { verdicts_.on_answered(ref, answered); },
          [&](const event::Unanswered& each) { verdicts_.on_unanswered(ref, each); },
          [&](const event::PortInUse& port) { tell(port); },
          [&](const event::ListenerRebound&) {
            mark_unhealthy(service(), slot, id, ending::LostListener{}, now);
          },
          [&](const event::FoundUnhealthy& found) { mark_unhealthy(service(), slot, id, found.why, now); },
          [&](const event::WoundDown&) {
            if (worker->is<WindingDown>()) drain(service(), slot, service().edit_worker(slot, id), now);
          },
          [&](const event::Drained&) {
            if (worker->is<Draining>())
              send_stop_signal(service(), slot, service().edit_worker(slot, id), now);
          },
          [&](const event::ClientsQueued& queued) { tell(queued); },
          [&](const event::KillSent& sent) {
            ++service().edit_state().work_lost;
            tell(sent);
          },
          end,
          [&](const event::Diagnosed& diagnosed) {
            if (diagnosed.hint.empty()) return;
            const bool failed = edit_exits(service(), ref, [&](Exit& exit) { exit.hint = diagnosed.hint; });
            if (worker->is<Starting>() || (failed && diagnosed.never_accepted && service().is_up()))
              service().report_hint(slot, *worker, diagnosed.hint);
          },
          [&](const event::LastLines& last) {
            edit_exits(service(), ref, [&](Exit& exit) { exit.last_lines = last.lines; });
          },
          [&](const event::Swept& swept) {
            if (!worker->is<Exited>()) return;
            const auto [requests, streams, idle] = swept.losses;
            if (swept.survivors > 0) tell(report::Unkillable{swept.survivors});
            if (requests + streams + idle > 0) {
              service().edit_state().connections_cut += requests + streams;
              service().edit_state().work_lost += requests;
              tell(swept.losses);
            }
            std::erase_if(service().edit_slot(slot).leaving,
                          [&](const Worker& each) { return each.id == id; });
          },
      },
      event.what);
}

void Cluster::resume(const event::Resumed& resumed, TimePoint now) {
  using After = event::Resumed::After;
  for (const auto& entry : services_.all()) {
    Service& service = services_.edit(entry.first);
    for_each_worker_of(service, [&](int slot, const Worker& worker) {
      if (worker.is<Exited>()) repeat_action(service, slot, worker);
      // Time without a supervisor does not count against a worker that is starting.
      if (worker.is<Starting>() && resumed.after == After::crash && !service.policy().oneshot)
        std::get<Starting>(service.edit_worker(slot, worker.id).phase).deadline =
            now + service.policy().start_timeout;
    });
  }
  start_afresh_ = is_shutting_down() && resumed.after == After::crash;
  if (resumed.after == After::shutdown_command) services_.shut_down(0);
  if (is_shutting_down()) return;
  boot_.look_at(now);
  begin_start_up();
  if (resumed.after != After::crash) return;
  start_up_->reload = resumed.reload;
  commands_.submit(resumed.reload, {.verb = Verb::reload, .user = "kume"});
}

void Cluster::begin_start_up() {
  task::Start all{.only_wait = true};
  for (const Service* service : services_.in_order()) {
    if (!service->is_down()) all.launches.push_back({service->name()});
  }
  start_up_.emplace().plan.steps.push_back({std::move(all)});
}

bool Cluster::advance_start_up() {
  if (!start_up_ || is_shutting_down()) return false;
  for (auto each = outbox_.actions.begin(); start_up_->reload && each != outbox_.actions.end(); ++each) {
    const auto* finish = std::get_if<action::Finish>(&*each);
    if (finish == nullptr || finish->id != start_up_->reload) continue;
    start_up_->reload.reset();
    if (!finish->outcome.failures.empty()) start_up_->failed_reload = finish->outcome;
  }
  if (start_up_->reload) return false;
  const bool moved = advance(start_up_->plan, services_);
  if (!start_up_->plan.has_finished()) return moved;
  outbox_.actions.emplace_back(
      action::EndStartUp{start_up_->plan.progress.failures, start_up_->failed_reload});
  start_up_.reset();
  return false;
}

void Cluster::send_signal(CommandId id, const Command& command) {
  Outcome outcome{command};
  const auto names = select(services_, command);
  if (!names) {
    outcome.failures = {names.error()};
  } else if (command.number < 1 || command.number >= NSIG) {
    outcome.failures = {{Failure::Kind::no_such_signal}};
  } else {
    for (const std::string& name : *names) {
      Service& service = services_.at(name);
      const int before = outcome.signalled;
      for_each_worker_of(service, [&](int slot, const Worker& worker) {
        if (!health_.is_running(worker.id) || command.slot.value_or(slot) != slot) return;
        service.emit(slot, worker.id, action::SendSignal{command.number});
        ++outcome.signalled;
      });
      if (outcome.signalled > before)
        service.report(report::Signalled{command.number, outcome.signalled - before});
    }
    if (outcome.signalled == 0) outcome.failures = {{Failure::Kind::no_such_worker}};
  }
  outbox_.actions.emplace_back(action::Finish{id, std::move(outcome)});
}

void Cluster::shut_down(std::optional<int> signal, bool force, TimePoint now) {
  start_afresh_ = false;
  if (!is_shutting_down()) outbox_.actions.emplace_back(Report{{}, report::ShuttingDown{signal}});
  services_.shut_down(0);
  commands_.abort_all();
  if (!force || give_up_at_) return;
  for (const auto& entry : services_.all()) kill(services_.edit(entry.first));
  give_up_at_ = now + kPatienceAfterKill;
}

}  // namespace kume::core
