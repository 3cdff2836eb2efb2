#include "runtime/supervisor.h"

#include <fcntl.h>
#include <malloc.h>

#include <csignal>

#include "common/environment.h"
#include "common/file.h"
#include "common/overloaded.h"
#include "keeper/exec_state.h"
#include "os/self.h"
#include "runtime/service_setup.h"
#include "runtime/snapshot.h"
#include "runtime/state/state_lock.h"
#include "runtime/words.h"

namespace kume::runtime {

namespace action = core::action;
namespace event = core::event;
using After = event::Resumed::After;
using logs::EventKind;
using logs::Level;

constexpr int kStepsPerTurn = 32;  // spawns that fail at once must not starve the loop

Supervisor::Supervisor(OwnProcess& own, os::InstanceLock& instance, SharedHost host, os::PidTable pid_table,
                       core::SavedCluster saved)
    : own_(own),
      instance_(instance),
      host_(std::move(host)),
      pid_table_(std::move(pid_table)),
      state_{host_->host.state_dir, ::getpid(), Clock::now()},
      cluster_(pid_table_.last_id() + 1, std::move(saved)),
      keeper_(loop_, own.spawner, instance,
              [this](std::string message) {
                log_.write(Level::warning, EventKind::keeper, "", std::move(message));
              }),
      listeners_(loop_, pool_, keeper_, log_,
                 [this](const Address& address) {
                   workers_.on_listener_rebound(address);
                   monitor_.on_listener_rebound(address);
                 }),
      sweeper_(loop_,
               [this](pid_t pid) {
                 return workers_.processes().is_main_process(pid) || pid == keeper_.pid() ||
                        pid == monitor_.pid();
               }),
      clients_(
          loop_, monitor_, cluster_.commands().last_id(),
          [this](const server::Scope& scope) {
            return take_snapshot(
                {cluster_, state_, instance_.runtime_dir, keeper_, workers_.processes(), workers_.proxied(),
                 workers_.answers(), listeners_, schedules_, releases_, host_->state_dir},
                scope);
          },
          [this](core::CommandId id, const Command& command) {
            const bool moves =
                command.verb == Command::Verb::deploy || command.verb == Command::Verb::rollback;
            moves ? deploys_.submit(id, command) : events_.push(event::Commanded{id, command});
          }),
      runtime_dir_watch_(
          loop_, instance.runtime_dir.path, log_, [this] { return repair_runtime_dir(); },
          [this](std::string_view name) {
            // We delete a worker's socket ourselves when the worker has gone.
            const auto worker =
                name.ends_with(".notify") ? whole_number(name.substr(0, name.find('.'))) : std::nullopt;
            return !worker || workers_.may_need_socket(*worker);
          }) {
  signal_watch_.put_first();
  clients_.set_setup([this](const std::string& name, bool with_variables) {
    const core::Service* service = cluster_.services().find(name);
    if (service == nullptr) return std::string();
    return encode_setup(service->spec(), releases_.find(name, service->state().generation).get(), *host_,
                        with_variables);
  });
  log_.subscribe([this](const logs::Event& event) { clients_.publish(event); });
}

Result<> Supervisor::open(os::NamedFds event_fds) {
  for (const Fd& socket : own_.activated) {
    const auto address = local_address(socket.get());
    os::NamedFds copy;
    copy["socket"].reset(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (address)
      listeners_.adopt(os::Listener::adopt({.address = *address, .backlog = SOMAXCONN, .inherited = true},
                                           std::move(copy)));
  }
  keeper_.put(keeper::kPidTableKey, "", {{"file", pid_table_.fd()}});
  if (state_lock_) keeper_.put(kStateLockKey, "", {{"file", state_lock_.get()}});
  KUME_TRY(log_.open(keeper_, std::move(event_fds)));
  return clients_.open(instance_.runtime_dir);
}

Result<> Supervisor::start(config::Config config, Fd state_lock) {
  state_lock_ = std::move(state_lock);
  save(keeper_, state_);
  KUME_TRY(open({}));
  // The cluster cannot do without these, so they are prepared before anything starts.
  event::Booted booted{.prepared = core::essential_services(config)};
  action::Prepare first{core::kBoot, {}, std::move(config)};
  for (const config::Service& spec : first.config->services) {
    if (os::runs_one_command(instance_.runtime_dir)) booted.prepared.insert(spec.name);
    if (booted.prepared.contains(spec.name)) first.generations.push_back({spec, 1});
  }
  const auto refusal = preparer_.prepare_now(first);
  booted.config = *std::move(first.config);
  Result<> begun = refusal ? error("{}{}{}", refusal->service, refusal->service.empty() ? "" : ": ",
                                   refusal->error.message)
                           : Result<>();
  if (begun) {
    log_.write(Level::info, EventKind::supervisor, "",
               fmt::format("Kume {} started as pid {} on {}", KUME_VERSION, ::getpid(),
                           instance_.runtime_dir.config));
    events_.push(std::move(booted));
    step();
    begun = keeper_.start();
  }
  if (!begun) listeners_.remove_paths();
  return begun;
}

Result<> Supervisor::adopt(Saved saved, const keeper::Inheritance& inheritance, After after) {
  if (after == After::upgrade)
    state_ = {state_.default_state_dir, ::getpid(), saved.supervisor.started, saved.supervisor.upgrades + 1};
  save(keeper_, state_);
  state_.upgraded_at = after == After::upgrade ? saved.supervisor.upgraded_at : std::nullopt;

  state_lock_ = std::move(saved.records[kStateLockKey].fds["file"]);
  // Kume 0.1.1 took no lock. Workers that already run are not given up for want of one.
  if (auto lock =
          state_lock_ ? std::move(state_lock_) : lock_state_dir(host_->state_dir, instance_.runtime_dir)) {
    state_lock_ = *std::move(lock);
  } else {
    log_.write(Level::error, EventKind::state_dir, "", lock.error().message);
  }
  for (os::Listener& listener : saved.listeners) listeners_.adopt(std::move(listener));
  KUME_TRY(open(std::move(saved.records[keeper::kEventsKey].fds)));
  for (Release& release : saved.releases) {
    const std::string service = *changed_.insert(release.service).first;
    const bool needed = cluster_.may_need(service, release.generation);
    if (const auto added = releases_.adopt(std::move(release), needed); !added)
      log_.write(Level::error, EventKind::listener, service, added.error().message);
  }
  // The workers matter more than the status page.
  if (const auto refusal = after != After::shutdown_command
                               ? preparer_.prepare_now({.config = cluster_.settings()})
                               : std::nullopt)
    log_.write(Level::error, EventKind::status, "", refusal->error.message);

  deploys_.recover();
  events_.push(event::Resumed{after, clients_.next_id()});
  workers_.adopt(saved);
  log_.write(Level::info, after == After::upgrade ? EventKind::upgrade : EventKind::adopt, "",
             fmt::format("Kume {} as pid {} has adopted {} running workers", KUME_VERSION, ::getpid(),
                         workers_.processes().running()));
  step();
  state_.upgraded_at.reset();
  return keeper_.start(inheritance);
}

int Supervisor::run(Started started) {
  started_ = std::move(started);
  reap();  // those that ended during an upgrade
  monitor_.replace();
  for (turn(); !has_finished(); turn()) loop_.run_once();

  announcer_.flush(true);
  announcer_.answer();
  log_.write(Level::info, EventKind::shutdown, "", "everything has stopped");
  log_.flush();
  clients_.stop_snapshots();
  monitor_.begin_shutdown();
  log_.flush();
  keeper_.quit();
  reap();
  clients_.answer_all({ExitStatus::ok, "shut down" + clients_.shutdown_losses()});
  monitor_.await_end();
  clients_.close();
  return *cluster_.services().exit_status();
}

bool Supervisor::has_finished() {
  return cluster_.has_given_up() ||
         (cluster_.has_finished() && actions_.empty() && announcer_.idle() && hooks_.idle() &&
          deploys_.idle() && helpers_.empty() && !listeners_.is_settling() && sweeper_.flush());
}

void Supervisor::read_signal() {
  const auto [signal, pid] = os::next_signal(own_.signals);
  if (signal == SIGCHLD) {
    // Waiting for any child walks them all, so the one that is named is replaced first.
    if (pid > 0) reap(pid);
    turn();
    keeper_.kill_if_stopped();
    reap();
  } else if (signal == SIGHUP) {
    events_.push(event::Commanded{clients_.next_id(), {.verb = Command::Verb::reload, .user = "SIGHUP"}});
  } else if (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT) {
    events_.push(event::Terminated{signal});
  }
}

// As PID 1 or a subreaper we are also given orphans, which need nothing more.
void Supervisor::reap(pid_t which) {
  while (const std::optional<os::Reaped> child = os::reap_child(which)) {
    if (!workers_.reaped(*child) && !helpers_.reaped(child->pid, child->status) &&
        !monitor_.reaped(child->pid, child->status))
      keeper_.reaped(child->pid);
    if (child->pid == which) return;
  }
}

// Goes on until everything waits for the outside world.
void Supervisor::turn() {
  const auto needs_step = [this] {
    return !events_.empty() || cluster_.deadline().value_or(TimePoint::max()) <= Clock::now();
  };
  bool more_spawns = false;
  for (int count = 0; count == 0 || (count < kStepsPerTurn && needs_step()); ++count) {
    if (needs_step()) step();
    // The keeper knows of each action before it is taken, so that a successor can finish what we began.
    more_spawns = more_spawns || workers_.spawn_ready();
    keeper_.commit();
    for (; !actions_.empty() && !keeper_.has_backlog(); actions_.pop_front()) perform(actions_.front());
  }
  const bool settled = events_.empty() && actions_.empty();
  if (settled) releases_.prune(cluster_, std::exchange(changed_, {}));
  announcer_.flush();
  if (cluster_.was_killed() && !std::exchange(killed_helpers_, true)) {
    hooks_.cancel_waiting();
    helpers_.cancel_all();
  }
  hooks_.launch();
  keeper_.commit();
  log_.flush();
  if (settled && !keeper_.has_backlog() && !listeners_.is_settling()) announcer_.answer();

  const bool busy = more_spawns || !events_.empty() ||
                    (!keeper_.has_backlog() && (workers_.has_ready() || !actions_.empty()));
  const std::optional<TimePoint> deadline = busy ? Clock::now() : cluster_.deadline();
  deadline ? wake_timer_.at(*deadline) : wake_timer_.cancel();
}

void Supervisor::step() {
  auto [actions, changes] = cluster_.step(events_.take(), Clock::now());
  // A link goes back before the workers that replace a refused release look at it.
  deploys_.record(actions);
  // Looking for a program changes nothing, so it begins before the state is saved.
  const auto spawn_of = [](const core::Action& action) {
    const auto* on_worker = std::get_if<action::OnWorker>(&action);
    return on_worker != nullptr && std::holds_alternative<action::Spawn>(on_worker->what) ? on_worker
                                                                                          : nullptr;
  };
  for (const core::Action& action : actions) {
    if (const auto* spawn = spawn_of(action)) workers_.perform(*spawn);
  }
  save(keeper_, cluster_, changes);
  workers_.spawn_lone();
  if (cluster_.is_shutting_down()) clients_.begin_shutdown();

  for (core::Action& action : actions) {
    std::visit(Overloaded{
                   [&](const core::Report& report) { announcer_.add(report); },
                   [&](const action::Finish& finish) {
                     announcer_.add(finish);
                     trim_soon();
                   },
                   [&](const action::Conclude&) {},
                   [&](const action::EndStartUp& ended) { end_start_up(ended); },
                   [&](const action::TellWaiting& each) {
                     clients_.tell(each.id, "waiting for an earlier change to finish");
                   },
                   [&](const action::Began& began) {
                     announcer_.then([this, began] { clients_.begin(began.id, began.services); });
                   },
                   [&](const auto&) {
                     if (spawn_of(action) == nullptr) actions_.push_back(std::move(action));
                   },
               },
               action);
  }
  workers_.forget_swept();
  for (const auto& [name, changed] : changes.services) {
    const core::Service* service = cluster_.services().find(name);
    changed_.insert(name);
    workers_.on_service_changed(name, changed);
    file_changes_.on_service_changed(name);
    if (service != nullptr && service->spec().process.tty) attach_socket_.open();
    if (service == nullptr || changed.spec)
      schedules_.set(name, service != nullptr ? service->policy().schedule : "",
                     state_.upgraded_at.value_or(WallClock::now()));
  }
  systemd_.on_change();
}

void Supervisor::perform(core::Action& performed) {
  std::visit(
      Overloaded{
          [&](const action::OnWorker& each) { workers_.perform(each); },
          [&](const action::CountAnswers& each) { workers_.answers().set_reporting(each.service, each.on); },
          [&](const action::LoadConfig& each) { preparer_.load(each); },
          [&](action::Prepare& each) {
            const auto prepare = [this](action::Prepare ready) { preparer_.prepare(std::move(ready)); };
            each.moving ? deploys_.start(std::move(each), prepare) : prepare(std::move(each));
          },
          [&](const action::RestoreSettings& each) { preparer_.restore_settings(each.id); },
          [&](const action::Upgrade& each) { upgrade(each.id); },
          [](const auto&) {},  // `step` has announced the rest
      },
      performed);
}

// Reading the configuration or the history leaves free memory behind, which malloc would keep.
void Supervisor::trim_soon() {
  trim_timer_.emplace(loop_, [] { ::malloc_trim(0); }).after(std::chrono::milliseconds(100));
}

void Supervisor::end_start_up(const action::EndStartUp& ended) {
  trim_soon();
  api::Outcome outcome;
  if (!ended.failures.empty()) {
    outcome = describe(ended.failures, cluster_.services());
  } else if (ended.failed_reload) {
    outcome = describe(*ended.failed_reload, cluster_.services(), releases_);
    outcome.message.insert(0, "the running workers were adopted, but the file was not applied:\n");
  }
  announcer_.then([this, outcome] {
    const bool well = outcome.status == ExitStatus::ok;
    log_.write(well ? Level::info : Level::warning, EventKind::started, "",
               well ? "every service is ready" : "start-up has ended, with failures; see `status`");
    systemd_.on_started();
    started_(outcome);
  });
}

Result<bool> Supervisor::repair_runtime_dir() {
  const os::RuntimeDir& dir = instance_.runtime_dir;
  const bool lost_socket = !path_exists(dir.control_socket());
  KUME_TRY(os::renew_lock(instance_));
  const bool lost_table = !pid_table_.is_at(dir.pid_table());
  if (lost_table) {
    keeper_.erase(keeper::kPidTableKey);
    const auto moved = pid_table_.move_to(dir.pid_table());
    keeper_.put(keeper::kPidTableKey, "", {{"file", pid_table_.fd()}});
    KUME_TRY(Result<>(moved));
  }
  KUME_TRY(workers_.restore_files());
  if (!path_exists(dir.keeper_socket())) keeper_.ask_to_listen();
  attach_socket_.restore();
  if (lost_socket) KUME_TRY(clients_.rebind_control_socket());
  if (lost_socket) monitor_.replace();
  return lost_socket || lost_table;
}

void Supervisor::upgrade(core::CommandId id) {
  clients_.tell(id, "checking " + own_.command.program);
  check_new_program(
      helpers_, own_.command, host_->host.environment, pack(keeper_),
      [this, id](const Result<std::string>& version) {
        if (!version)
          return events_.push(event::UpgradeFailed{
              id, fmt::format("{} will not do: {}", own_.command.program, version.error().message)});
        if (!hooks_.idle()) clients_.tell(id, "waiting for hooks to finish");
        upgrade_after_hooks(id, *version, Clock::now() + hooks_.longest_timeout() + std::chrono::seconds(1));
      });
}

// The new program would know nothing of the hooks that run or wait.
void Supervisor::upgrade_after_hooks(core::CommandId id, const std::string& version, TimePoint deadline) {
  if (!hooks_.idle()) {
    if (Clock::now() > deadline)
      return events_.push(event::UpgradeFailed{id, "hooks keep running; try again"});
    upgrade_timer_.emplace(loop_, [=, this] { upgrade_after_hooks(id, version, deadline); });
    return upgrade_timer_->after(std::chrono::milliseconds(10));
  }
  keeper_.sync([this, id, version](bool answered) {
    if (!answered) return events_.push(event::UpgradeFailed{id, "the keeper does not answer; try again"});
    // In a turn of its own, as the link to the keeper is in use here.
    loop_.post([this, id, version] { events_.push(become_new_program(id, version)); });
  });
}

// Returns only on failure.
event::UpgradeFailed Supervisor::become_new_program(core::CommandId id, const std::string& version) {
  turn();
  if (cluster_.is_shutting_down()) return {id, "the supervisor is shutting down"};
  // execve waits for every thread to end, and one that is stuck in the kernel may never do so.
  if (const auto stuck = pool_.stuck_for(std::chrono::seconds(1)))
    return {id, fmt::format("a call on a filesystem hangs ({}); try again when that answers", *stuck)};
  if (const auto room = os::check_spare_files(16); !room)
    return {id, room.error().message};  // for changing keepers
  SupervisorState leaving = state_;
  leaving.upgraded_at = WallClock::now();
  save(keeper_, leaving);
  announcer_.flush(true);
  log_.flush();
  auto state = keeper_.prepare_exec();
  if (!state) return {id, state.error().message};

  announcer_.answer();
  clients_.answer(id, {ExitStatus::ok, "upgraded to Kume " + version});
  clients_.answer_all({ExitStatus::failed,
                       "the supervisor was upgraded before this command had ended, or begun; see `status`, "
                       "and give it again if need be"});
  if (cluster_.is_starting_up())
    started_({ExitStatus::failed, "the supervisor was upgraded before start-up had ended"});
  clients_.close();
  const Error failure = execute_new_program(own_.command, instance_, own_.open_files, *state);
  if (clients_.open(instance_.runtime_dir))
    std::ignore = clients_.configure(server::Settings(clients_.settings()));
  return {id, failure.message, true};
}

}  // namespace kume::runtime
