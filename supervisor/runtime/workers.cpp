#include "runtime/workers.h"

#include <algorithm>
#include <csignal>
#include <ranges>

#include "common/overloaded.h"
#include "core/worker_phases.h"
#include "proxy/haproxy_config.h"
#include "proxy/service.h"

namespace kume::runtime {

namespace action = core::action;
namespace event = core::event;

constexpr size_t kSpawnsPerTurn = 16;
constexpr std::chrono::microseconds kLookupTime{500};  // on a filesystem that is well
// The next worker's pipes and socket are made this long after a spawn, which takes a tenth off a respawn.
constexpr std::chrono::milliseconds kSpareDelay{10};

Workers::Workers(EventLoop& loop, BlockingPool& pool, const SharedHost& host, os::Spawner& spawner,
                 os::PidTable& pid_table, keeper::Link& keeper, Sweeper& sweeper, HelperProcesses& helpers,
                 const Listeners& listeners, const Releases& releases, const core::Services& services,
                 EventQueue& events, EventLog& log)
    : pool_(pool),
      host_(host),
      pid_table_(pid_table),
      keeper_(keeper),
      sweeper_(sweeper),
      listeners_(listeners),
      releases_(releases),
      services_(services),
      events_(events),
      processes_(
          loop, spawner, pid_table, keeper, sweeper,
          {[this](const WorkerProcess& worker) { on_started(worker, false); },
           [this](const WorkerProcess& worker, core::Ending how) { on_ended(worker, std::move(how)); }}),
      peers_(host->runtime_dir),
      traffic_(loop, *host, keeper, listeners, processes_, events),
      proxied_(loop, *host, processes_, events, log),
      answers_(loop, keeper, traffic_, proxied_, events),
      certificates_(loop, pool, host->runtime_dir.proxy_dir(), services, proxied_, log),
      notifications_(loop, pool, host->runtime_dir, keeper, events,
                     [this](const auto&... message) {
                       if (!answers_.on_message(message...)) traffic_.on_library_message(message...);
                     }),
      probes_(loop, host, helpers, processes_, listeners, traffic_, proxied_, events),
      inspector_(pool, processes_, traffic_, proxied_, probes_, events),
      spare_timer_(loop, [this] {
        notifications_.make_spare(last_id_ + 1);
        processes_.make_spare();
      }) {}

void Workers::perform(const action::OnWorker& performed) {
  const core::WorkerRef& ref = performed.worker;
  const core::WorkerId id = ref.id;
  const auto is = [&]<class What>(What) { return std::holds_alternative<What>(performed.what); };
  if (const auto* wanted = std::get_if<action::Spawn>(&performed.what)) {
    if (const auto begun = begin_launch(ref, *wanted); !begun) end_launch(ref, StartError(begun.error()));
    return;
  }
  // Whatever else is asked for a worker without a process is a step towards its end.
  if (launches_.contains(id)) return end_launch(ref, core::ending::Cancelled{});
  const WorkerProcess* found = processes_.find(id);
  if (found == nullptr && is(action::Sweep{})) events_.push(ref, event::Swept{});
  if (found == nullptr || !(found->running || is(action::Sweep{}) || is(action::Kill{}))) return;
  const WorkerProcess& worker = *found;

  std::visit(Overloaded{
                 [](const action::Spawn&) {},
                 [&](const action::WatchAccepts& each) { probes_.watch_accepts(worker, each.settled); },
                 [&](const action::CheckLibrary&) { inspector_.check_library(worker); },
                 [&](const action::Admit&) {
                   probes_.stop_watching_accepts(id);
                   traffic_.admit(worker);
                   proxied_.admit(worker);
                 },
                 [&](const action::RunProbe& each) { probes_.run(worker, each); },
                 [&](const action::ReadNotifications&) {
                   notifications_.read_now(id);
                   events_.push(ref, event::NotificationsRead{});
                 },
                 [&](const action::MeasureMemory& each) { inspector_.measure_memory(worker, each.limit); },
                 [&](const action::Diagnose&) { inspector_.diagnose(worker, {}, [] {}); },
                 [&](const action::WindDown&) {
                   probes_.cancel(id);
                   traffic_.wind_down(worker);
                 },
                 [&](const action::ShareClients& each) { traffic_.share_clients(id, each.on); },
                 [&](const action::Drain& each) {
                   probes_.cancel(id);
                   const auto held = std::make_shared<bool>(each.diagnose);
                   if (*held) inspector_.diagnose(worker, {}, [held] { *held = false; });
                   ProxiedTraffic::handles(worker) ? proxied_.drain(worker, each.grace, held)
                                                   : traffic_.drain(worker, each, held);
                 },
                 [&](const action::Stop& each) {
                   if (worker.record.signalled) return;
                   if (each.queued_for && (listeners_.has_queue(worker.release->process.listen) ||
                                           proxied_.traffic(ref.service).waiting > 0))
                     events_.push(ref, event::ClientsQueued{*each.queued_for});
                   traffic_.before_stop_signal(worker);
                   processes_.stop(id, each);
                 },
                 [&](const action::Kill& each) {
                   probes_.cancel(id);
                   const std::string names = name_processes(
                       worker.running ? processes_.tree(worker) : processes_.descendants(worker.record.tag));
                   if (!names.empty())
                     events_.push(ref, event::KillSent{names, each.forced, !worker.running});
                   processes_.kill(id);
                 },
                 [&](const action::SendSignal& each) { processes_.send(id, each.signal); },
                 [&](const action::Sweep& each) { sweep(worker, each); },
             },
             performed.what);
}

Result<> Workers::begin_launch(const core::WorkerRef& worker, const action::Spawn& spawn) {
  Releases::Sockets sockets = releases_.sockets(worker.service, spawn.generation);
  if (!sockets) return error("its listeners are closed; restart the service");
  WorkerProcess& process = processes_.add(worker, releases_.find(worker.service, spawn.generation));
  process.predecessor = spawn.predecessor;
  process.gated = spawn.gated;
  process.record.peer = KUME_TRY(peers_.reserve(worker.service, process.record.uid));
  if (process.release->process.pass == config::Pass::proxy)
    process.record.port = KUME_TRY(proxied_.choose_port(worker));
  const auto find = [host = host_, release = process.release, slot = worker.slot, peer = process.record.peer,
                     tag = process.record.tag,
                     original = spawn.keep_original]() -> Result<Target, StartError> {
    if (::access(release->state_dir.c_str(), F_OK) != 0)
      KUME_TRY(make_service_dir(*host, release->service, release->account));
    return Invocation(*release, *host, slot, peer).find_for_worker(tag, original);
  };
  launches_[worker.id].sockets = std::move(sockets);
  launches_[worker.id].lookup =
      pool_.run(process.release->pool_key("spawn"), find, [this, worker](auto target) {
        if (!target) return end_launch(worker, target.error());
        launches_.at(worker.id).target = *std::move(target);
        found_.push_back(worker.id);
      });
  // A lone respawn does this while it waits. Many at once would hold too many descriptors.
  has_lone_launch_ = launches_.size() == 1;
  last_id_ = std::max(last_id_, worker.id);
  spare_timer_.after(kSpareDelay);
  return has_lone_launch_ ? open_descriptors(worker.id) : Result<>();
}

Result<> Workers::open_descriptors(core::WorkerId id) {
  Launch& launch = launches_.at(id);
  if (launch.request) return {};
  const WorkerProcess& worker = *processes_.find(id);
  os::SpawnRequest request = KUME_TRY(worker.invocation(*host_).request(worker.release->process.command));
  const std::string library_socket =
      KUME_TRY(notifications_.open(worker, DirectTraffic::needs_library(*worker.release)));
  KUME_TRY(traffic_.open(worker, library_socket, request));
  KUME_TRY(ProxiedTraffic::pass_port(worker, request, launch.child_ends));
  KUME_TRY(notifications_.connect(worker, request, launch.child_ends));
  KUME_TRY(processes_.open_streams(id, request, launch.child_ends));
  if (worker.ref.service == config::kProxyService) {
    request.fds.push_back(request.fds[STDOUT_FILENO]);  // for its log
    if (services_.find(worker.ref.service)->slots()[worker.ref.slot].first_try == core::FirstTry::failed)
      request.arguments.emplace_back(proxy::kTalkative);
  }
  launch.request = std::move(request);
  return {};
}

void Workers::spawn_lone() {
  if (!std::exchange(has_lone_launch_, false) || launches_.size() != 1 || !keeper_.pid()) return;
  keeper_.commit();
  pool_.finish_jobs(kLookupTime);
  spawn_ready();
}

bool Workers::spawn_ready() {
  if (found_.empty() || keeper_.has_backlog()) return false;
  const size_t count = std::min(found_.size(), kSpawnsPerTurn);
  for (const core::WorkerId id : std::views::take(found_, count)) {
    const Result<> opened = launches_.contains(id) ? open_descriptors(id) : Result<>();
    if (!opened) end_launch(processes_.find(id)->ref, StartError(opened.error()));
  }
  // The keeper must have a worker's record before its process exists.
  keeper_.commit();
  if (keeper_.has_backlog()) return false;
  for (size_t i = 0; i < count; ++i, found_.pop_front()) {
    if (launches_.contains(found_.front())) spawn(*processes_.find(found_.front()));
  }
  return !found_.empty();
}

void Workers::spawn(const WorkerProcess& worker) {
  Launch& launch = launches_.at(worker.ref.id);
  worker.invocation(*host_).set_target(*launch.request, *std::move(launch.target));
  launch.request->yield_cpu = launches_.size() == 1;
  const Result<> spawned = processes_.spawn(worker.ref.id, *std::move(launch.request));
  if (!spawned) return end_launch(worker.ref, StartError(spawned.error()));
  peers_.set_pid(worker.record, worker.record.pid);
  launches_.erase(worker.ref.id);
}

void Workers::end_launch(const core::WorkerRef& worker, core::Ending how) {
  events_.push(worker, event::Ended{std::move(how)});
  launches_.erase(worker.id);
  if (const WorkerProcess* process = processes_.find(worker.id)) forget(*process);
}

void Workers::on_started(const WorkerProcess& worker, bool adopted) {
  const bool proxied = ProxiedTraffic::handles(worker);
  events_.push(worker.ref, event::Started{proxied || traffic_.session(worker.ref.id) != nullptr, adopted});
  if (proxied) proxied_.on_started(worker, adopted && !services_.find(worker.ref)->is<core::Starting>());
  answers_.on_started(worker);
  notifications_.watch(worker);
  // The library tells once that it accepts, and may have told the previous supervisor.
  if (adopted) traffic_.note_progress(worker);
}

void Workers::on_ended(const WorkerProcess& worker, core::Ending how) {
  const core::WorkerId id = worker.ref.id;
  const core::Worker* state = services_.find(worker.ref);
  if (state != nullptr && state->is<core::Starting>())
    notifications_.read_now(id);  // it may have got ready just before
  probes_.cancel(id);
  traffic_.retire(id);
  proxied_.on_ended(worker);
  answers_.report(worker.ref.service);

  const bool left_descendants =
      state != nullptr &&
      core::may_have_daemonized(*services_.find(worker.ref.service), *state, how, Clock::now()) &&
      !processes_.descendants(worker.record.tag).empty();
  events_.push(worker.ref, event::Ended{std::move(how), left_descendants});
}

void Workers::sweep(const WorkerProcess& worker, const action::Sweep& sweep) {
  const core::WorkerId id = worker.ref.id;
  peers_.set_pid(worker.record, 0);
  // Its descendants, its last lines and its losses behind the proxy come separately, and the last reports.
  const auto state = std::make_shared<std::pair<int, event::Swept>>(3, event::Swept{});
  const auto part_done = [this, &worker, state, sweep] {
    if (--state->first > 0) return;
    if (sweep.planned && !ProxiedTraffic::handles(worker))
      state->second.losses = traffic_.losses(worker.ref.id, sweep.succeeded);
    events_.push(worker.ref, state->second);
    swept_.push_back(worker.ref.id);
  };
  proxied_.count_losses(id, sweep.succeeded, [state, part_done](core::Losses losses) {
    state->second.losses = losses;
    part_done();
  });
  processes_.sweep(id, sweep, [state, part_done](size_t survivors) {
    state->second.survivors = survivors;
    part_done();
  });
  keeper_.ask_last_lines(
      id, [this, &worker, part_done, diagnose = sweep.diagnose](const std::vector<std::string>& lines) {
        const auto report = [this, &worker, lines, part_done] {
          events_.push(worker.ref, event::LastLines{lines});
          part_done();
        };
        diagnose ? inspector_.diagnose(worker, lines, report) : report();
      });
}

void Workers::forget_swept() {
  for (const core::WorkerId id : std::exchange(swept_, {})) forget(*processes_.find(id));
}

void Workers::forget(const WorkerProcess& worker) {
  const core::WorkerId id = worker.ref.id;
  probes_.forget(id);
  notifications_.forget(id);
  answers_.forget(worker.ref);
  traffic_.forget(id);
  proxied_.forget(id);
  peers_.release(worker.record);
  processes_.forget(id);
}

void Workers::adopt(Saved& saved) {
  last_id_ = pid_table_.last_id();
  processes_.find_cgroups();
  std::map<core::WorkerId, os::PidTable::Entry*> entries;
  for (os::PidTable::Entry* entry : pid_table_.entries()) entries[entry->id] = entry;
  for (const auto& [name, service] : services_.all()) {
    for (int slot = 0; slot < service.slot_count(); ++slot) {
      core::for_each_worker(service.slots()[slot], [&, &service_name = name](const core::Worker& state) {
        const core::WorkerRef worker{service_name, slot, state.id};
        const auto release = releases_.find(service_name, state.generation);
        if (!entries.contains(state.id) || entries.at(state.id)->pid == 0)
          return events_.push(worker, event::NeverSpawned{});
        if (!release || !saved.processes.contains(state.id)) return events_.push(worker, event::Ended{});
        adopt(processes_.add(worker, release), entries.extract(state.id).mapped(), saved);
      });
    }
  }
  for (const auto& [tag, pids] :
       os::tagged_processes([this](pid_t pid) { return processes_.is_main_process(pid); })) {
    if (pid_table_.is_ours(tag) && processes_.find(static_cast<core::WorkerId>(tag)) == nullptr)
      sweeper_.sweep(tag, {}, SIGKILL, [](size_t) {});
  }
  spare_timer_.after(kSpareDelay);
  for (const auto& [id, entry] : entries) pid_table_.release(entry);
}

void Workers::adopt(const WorkerProcess& worker, os::PidTable::Entry* entry, Saved& saved) {
  const core::WorkerId id = worker.ref.id;
  auto ended = processes_.adopt(id, saved.processes.at(id),
                                std::move(saved.records[keeper::process_key(id)].fds), entry);
  peers_.claim(worker.record);
  traffic_.adopt(worker, notifications_.adopt(worker, saved.records), saved.records);
  answers_.adopt(worker, saved.records);
  if (ended) return on_ended(worker, *std::move(ended));
  peers_.set_pid(worker.record, worker.record.pid);
  on_started(worker, true);
}

void Workers::on_service_changed(const std::string& name, const core::ServiceChanges& changes) {
  const core::Service* service = services_.find(name);
  if (service == nullptr) peers_.remove(name);
  if (service == nullptr) answers_.remove_service(name);
  if ((service == nullptr || changes.spec) && services_.find(config::kProxyService) != nullptr)
    certificates_.refresh();
  proxied_.on_service_changed(name, service);
}

void Workers::on_listener_rebound(const Address& address) {
  for (const auto& [id, worker] : processes_.all()) {
    if (std::ranges::count(worker.release->listeners, address, &os::ListenerOptions::address) > 0)
      events_.push(worker.ref, event::ListenerRebound{});
  }
}

Result<> Workers::restore_files() {
  traffic_.restore_library();
  notifications_.restore_spare();
  if (const std::string dir = host_->runtime_dir.proxy_dir(); ::access(dir.c_str(), F_OK) != 0)
    KUME_TRY(proxy::write_files(proxied_services(services_), host_->host, dir));
  for (const auto& [id, worker] : processes_.all()) KUME_TRY(notifications_.restore_socket(worker));
  return peers_.restore_files();
}

}  // namespace kume::runtime
