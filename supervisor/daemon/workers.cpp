#include "daemon/workers.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/overloaded.h"
#include "core/restart_policy.h"
#include "daemon/host.h"

namespace kume::daemon {

using namespace std::chrono_literals;

Workers::Workers(Context& context, Sockets& sockets, Releases& releases, Sweeper& sweeper, Errands& errands)
    : context_(context),
      releases_(releases),
      prober_(probes::Prober::create(context.loop)),
      tools_{context,
             sockets,
             sweeper,
             errands,
             *prober_,
             Census(context, [this](pid_t pid) { return is_main_process(pid); }),
             [this](core::WorkerId id) { return find(id); }},
      memory_timer_(context.loop, [this] { check_memory(); }) {}

Worker* Workers::find(core::WorkerId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second.get();
}

void Workers::perform(const core::Action& action) {
  Worker* worker = find(action.worker);
  const auto gone = [this, action] {
    context_.cluster.edit(action.service).gone(action.slot, action.worker);
    if (const auto entry = by_id_.extract(action.worker)) entry.mapped()->forget();
  };
  std::visit(Overloaded{
                 [&](const core::Spawn& spawning) { spawn(action, spawning.generation); },
                 [&](const core::Drain&) {
                   if (worker != nullptr) worker->drain();
                 },
                 [&](const core::Signal&) {
                   if (worker != nullptr) worker->signal_stop();
                 },
                 [&](const core::Kill&) {
                   if (worker != nullptr) worker->kill();
                 },
                 [&](const core::Sweep&) { worker != nullptr ? worker->sweep(gone) : gone(); },
                 [](const core::Report&) {},
             },
             action.what);
}

Result<Worker*> Workers::create(const keeper::Process& record) {
  const auto release = releases_.find(record.service, record.generation);
  if (!release) return error("generation {} is gone; restart the service", record.generation);
  if (!peers_.contains(record.service)) {
    peers_.emplace(record.service,
                   KUME_TRY(PeerTable::open(context_.surroundings.runtime_dir.peer_table(record.service))));
  }
  keeper::Process whole = record;
  whole.uid = release->uid();
  whole.tag = context_.pid_table.tag(record.id);
  return (by_id_[record.id] =
              std::make_shared<Worker>(tools_, peers_.at(record.service), release, std::move(whole)))
      .get();
}

void Workers::spawn(const core::Action& action, int generation) {
  const auto launch = [&]() -> Result<> {
    const auto open = releases_.find_open(action.service, generation);
    if (!open) return error("its listeners are closed; restart the service");
    Worker* worker = KUME_TRY(create(
        {.id = action.worker, .service = action.service, .slot = action.slot, .generation = generation}));
    // Once a newer release has been tried, the file at this one's path may be that one's.
    const bool suspect = generation < context_.cluster.find(action.service)->header().last_generation;
    const Release& release = *open->release;
    if (::access(release.state_dir.c_str(), F_OK) != 0) {
      KUME_TRY(make_service_dir(context_.surroundings.host, context_.root.config, action.service,
                                release.account ? &*release.account : nullptr));
    }
    KUME_TRY(worker->launch(*open, suspect));
    by_pid_[worker->record().pid] = worker;
    return {};
  };
  if (const auto launched = launch(); !launched) {
    context_.cluster.edit(action.service)
        .exited(action.slot, {.kind = core::Exit::Kind::not_started,
                              .reason = "could not start: " + launched.error().message,
                              .worker = action.worker,
                              .at = Clock::now()});
  }
}

bool Workers::reaped(pid_t pid, int status) {
  const auto found = by_pid_.find(pid);
  if (found == by_pid_.end()) return false;
  exited(*found->second, exit_from(status), true);
  return true;
}

void Workers::exited(Worker& worker, core::Exit exit, bool reaped) {
  if (worker.is_running()) by_pid_.erase(worker.record().pid);
  worker.ended(reaped, core::is_success(worker.release().spec.policy, exit));
  exit.worker = worker.record().id;
  exit.at = Clock::now();
  worker.check_daemonized(exit);
  context_.cluster.edit(worker.record().service).exited(worker.record().slot, std::move(exit));
}

void Workers::adopted_ended(Worker& worker) {
  // After an upgrade it may still be our child.
  const pid_t pid = worker.record().pid;
  if (int status = 0; pid > 1 && ::waitpid(pid, &status, WNOHANG) == pid)
    return exited(worker, exit_from(status), true);
  const std::optional<int> status = worker.foreign_status();
  exited(worker, status ? exit_from(*status) : core::Exit{.reason = "ended with an unknown status"}, false);
}

std::vector<core::Action> Workers::adopt(std::map<core::WorkerId, SavedProcess> saved) {
  std::map<core::WorkerId, os::PidTable::Entry*> entries;
  for (os::PidTable::Entry* entry : context_.pid_table.entries()) entries[entry->id] = entry;
  std::vector<core::Action> unfinished;
  std::vector<core::Action> ended;

  const auto adopt_one = [&](const std::string& name, int slot, const core::Worker& state) {
    const auto again = [&](auto what) { unfinished.push_back({name, slot, state.id, what}); };
    const auto entry = entries.find(state.id);
    const bool spawned = entry != entries.end() && entry->second->pid != 0;
    const auto process = saved.find(state.id);
    if (!spawned && state.is<core::Starting>()) return again(core::Spawn{state.generation});

    const auto created = process != saved.end() ? create(process->second.record) : Error{};
    if (created) {
      Worker* worker = *created;
      worker->adopt(std::move(process->second.fds), spawned ? entries.extract(entry).mapped() : nullptr,
                    [this, worker] { adopted_ended(*worker); });
      if (worker->is_running()) by_pid_[worker->record().pid] = worker;
    }
    if (state.is<core::Remains>()) return again(core::Sweep{});
    if (!created || !(*created)->is_running()) return ended.push_back({name, slot, state.id});
    if (state.is<core::Draining>()) again(core::Drain{});
    if (state.is<core::Stopping>()) again(core::Signal{});
    if (state.is<core::Killed>()) again(core::Kill{});
  };
  for (const auto& [name, service] : context_.cluster.services()) {
    for (size_t slot = 0; slot < service.slots().size(); ++slot) {
      core::for_each_worker(service.slots()[slot], [&, &service_name = name](const core::Worker& state) {
        adopt_one(service_name, static_cast<int>(slot), state);
      });
    }
  }

  for (const auto& [tag, pids] : os::tagged_processes([this](pid_t pid) { return is_main_process(pid); })) {
    if (context_.pid_table.is_ours(tag) && find(static_cast<core::WorkerId>(tag)) == nullptr)
      tools_.sweeper.sweep(tag, {}, SIGKILL, [](size_t) {});
  }
  for (const auto& [id, entry] : entries) context_.pid_table.release(entry);
  for (const core::Action& action : ended) {
    if (Worker* worker = find(action.worker)) {
      adopted_ended(*worker);
    } else {
      context_.cluster.edit(action.service)
          .exited(action.slot, {.reason = "was lost track of", .worker = action.worker, .at = Clock::now()});
    }
  }
  return unfinished;
}

void Workers::refresh(const std::string& name) {
  const core::Service* service = context_.cluster.find(name);
  limited_.erase(name);
  if (service == nullptr) {
    tools_.hinted.erase(name);
    if (peers_.erase(name) > 0) ::unlink(context_.surroundings.runtime_dir.peer_table(name).c_str());
    return;
  }
  if (service->policy().max_memory) limited_.insert(name);
  if (!limited_.empty() && !memory_timer_.armed()) memory_timer_.after(1s);
  for (const core::Slot& slot : service->slots()) {
    core::for_each_worker(slot, [&](const core::Worker& state) {
      if (Worker* worker = find(state.id)) worker->watch();
    });
  }
}

void Workers::replace_holders(const Address& address) {
  for (const auto& [id, worker] : by_id_) {
    if (std::ranges::count(worker->release().spec.process.listen, address, &config::Listen::address) > 0) {
      worker->condemn("listener", "holds a listener that has been bound anew");
    }
  }
}

void Workers::check_memory() {
  if (limited_.empty()) return;
  memory_timer_.after(1s);
  for (const auto& [id, worker] : by_id_) worker->check_memory();
}

}  // namespace kume::daemon
