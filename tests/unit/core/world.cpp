#include "world.h"

#include "common/overloaded.h"
#include "runtime/state/saved_format.h"

namespace kume::core::test {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

template <class T>
void pass_through_json(T& value) {
  auto read = keeper::codec::decode<T>(keeper::codec::encode(value));
  require(static_cast<bool>(read), "the saved state cannot be read");
  value = *std::move(read);
}

}  // namespace

void World::push(WorkerId id, WorkerEvent what) {
  const Process& process = processes.at(id);
  events.emplace_back(event::OfWorker{{process.service, process.slot, id}, std::move(what)});
}

void World::settle() {
  for (int round = 0; round < 1000; ++round) {
    const auto [actions, changes] = cluster->step(std::exchange(events, {}), now);
    save(changes);
    for (const Action& action : actions) perform(action);
    if (!events.empty()) continue;
    for (const auto& [name, service] : services().all()) {
      for (int number = 1; number <= service.state().last_generation; ++number) {
        if (!cluster->may_need(name, number)) closed_.emplace(name, number);
      }
    }
    return;
  }
  require(false, "the cluster does not settle");
}

void World::save(const Changes& changes) {
  if (changes.cluster) saved.state = cluster->state();
  for (const auto& [name, changed] : changes.services) {
    const Service* service = services().find(name);
    if (service == nullptr) saved.services.erase(name);
    if (service == nullptr) continue;
    SavedService& kept = saved.services[name];
    if (changed.spec) kept.spec = service->spec();
    if (changed.state) kept.state = service->state();
    kept.slots.resize(service->slots().size());
    for (const int slot : changed.slots) {
      if (slot < service->slot_count()) kept.slots[slot] = service->slots()[slot];
    }
  }
  for (const auto& [id, change] : changes.operations) {
    const Operation* operation = cluster->commands().find(id);
    if (operation == nullptr) saved.operations.erase(id);
    if (operation != nullptr && change == OperationChange::whole) saved.operations[id] = *operation;
    if (operation != nullptr) saved.operations.at(id).plan.progress = operation->plan.progress;
  }
}

void World::replace_supervisor() {
  pass_through_json(saved.state);
  for (auto& [name, service] : saved.services) {
    pass_through_json(service.spec);
    pass_through_json(service.state);
    pass_through_json(service.slots);
  }
  for (auto& [id, operation] : saved.operations) pass_through_json(operation);
  std::erase_if(outcomes,
                [&](const auto& each) { return !each.second && !saved.operations.contains(each.first); });
  cluster = std::make_unique<Cluster>(last_id + 1, saved);
  events = {event::Resumed{event::Resumed::After::upgrade}};
  for (auto& [id, process] : processes) {
    process.probe.reset();
    if (!process.ended) push(id, event::Started{process.observed, true});
    if (!process.ended && process.said_ready) push(id, event::SaidReady{});
  }
  settle();
}

void World::perform(const Action& action) {
  std::visit(
      Overloaded{
          [&](const action::OnWorker& each) { perform(each); },
          [&](const Report& report) { reports.push_back(report); },
          [&](const action::LoadConfig& each) {
            events.emplace_back(event::ConfigLoaded{each.id, config::Config{.services = file}, outdated});
          },
          [&](const action::Prepare& each) {
            event::Prepared prepared{each.id, each.generations};
            for (const auto& [wanted, number, likeness] : each.generations) {
              closed_.erase({wanted.name, number});
              if (broken.contains(wanted.name)) prepared.refusal = {wanted.name, StartError(Error{"broken"})};
            }
            events.emplace_back(std::move(prepared));
          },
          [&](const action::Finish& finish) {
            require(!std::exchange(outcomes[finish.id], finish.outcome), "a command ended twice");
          },
          [](const auto&) {},
      },
      action);
}

void World::perform(const action::OnWorker& action) {
  const auto& [service, slot, id] = action.worker;
  if (const auto* spawn = std::get_if<action::Spawn>(&action.what)) {
    require(id > std::exchange(last_id, id), "an id was used twice");
    require((*this)[service].policy().oneshot || !closed_.contains({service, spawn->generation}),
            "its listeners have been closed");
    const bool observed = !(*this)[service].spec().process.listen.empty();
    processes[id] = {action.worker.service, action.worker.slot, spawn->generation, observed};
    return push(id, event::Started{observed});
  }
  const WorkerId worker = id;
  Process& process = processes.at(worker);
  std::visit(Overloaded{
                 [&](const action::Admit&) { process.admitted = true; },
                 [&](const action::CheckLibrary&) { push(worker, event::LibraryChecked{true}); },
                 [&](const action::RunProbe& probe) {
                   require(!std::exchange(process.probe, probe.purpose), "a worker has two probes at once");
                 },
                 [&](const action::ReadNotifications&) { push(worker, event::NotificationsRead{}); },
                 [&](const action::MeasureMemory&) { push(worker, event::MemoryMeasured{process.memory}); },
                 [&](const action::WindDown&) { push(worker, event::WoundDown{}); },
                 [&](const action::Drain&) {
                   process.draining = true;
                   if (prompt) push(worker, event::Drained{});
                 },
                 [&](const action::Stop&) {
                   require(process.draining, "a worker was signalled before it was drained");
                   process.signalled = true;
                 },
                 [&](const action::Kill&) { process.killed = true; },
                 [&](const action::Sweep&) {
                   if (prompt) sweep(worker);
                 },
                 [](const auto&) {},
             },
             action.what);
}

void World::sweep(WorkerId id) {
  push(id, event::LastLines{{"last lines of " + std::to_string(id)}});
  push(id, event::Swept{});
  processes.erase(id);
}

void World::pass(Duration time) {
  const TimePoint until = now + time;
  for (auto next = cluster->deadline(); next && *next <= until; next = cluster->deadline()) {
    now = std::max(now, *next);
    settle();
    require(cluster->deadline() != next, "a deadline has no effect");
  }
  now = until;
  settle();
}

void World::ready(WorkerId id) {
  Process& process = processes.at(id);
  process.said_ready = true;
  push(id, event::SaidReady{});
  if (process.observed) push(id, event::Accepting{});
  process.probe ? answer_probe(id, true) : settle();
}

void World::answer_probe(WorkerId id, bool passed) {
  using Verdict = event::ProbeEnded::Verdict;
  const ProbePurpose purpose = std::exchange(processes.at(id).probe, std::nullopt).value();
  send(id, event::ProbeEnded{purpose, passed ? Verdict::passed : Verdict::failed, "status 500"});
}

void World::exit(WorkerId id, Ending how) {
  processes.at(id).ended = true;
  send(id, event::Ended{std::move(how)});
}

void World::cooperate() {
  for (const auto& [id, process] : std::map(processes)) {
    if (!processes.contains(id) || processes.at(id).ended) continue;
    const bool finishes = process.signalled || process.killed || (*this)[process.service].policy().oneshot;
    finishes ? exit(id, 0) : ready(id);
  }
}

std::vector<WorkerId> World::running(const std::string& service) const {
  std::vector<WorkerId> ids;
  for (const auto& [id, process] : processes) {
    if (process.service == service && !process.ended) ids.push_back(id);
  }
  return ids;
}

}  // namespace kume::core::test
