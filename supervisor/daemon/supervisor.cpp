#include "daemon/supervisor.h"

#include <sys/wait.h>

#include <csignal>

#include "config/units.h"
#include "daemon/announce.h"
#include "os/self.h"

namespace kume::daemon {

using namespace std::chrono_literals;

Supervisor::Supervisor(Context& context, const os::InstanceLock& claim, const Fd& signals,
                       const CommandLine& command, const std::vector<Fd>& activated)
    : context_(context),
      claim_(claim),
      signals_(signals),
      command_(command),
      activated_(activated),
      sockets_(context, [this](const Address& address) { workers_.replace_holders(address); }),
      releases_(context, sockets_),
      sweeper_(context.loop,
               [this](pid_t pid) { return workers_.is_main_process(pid) || pid == context_.keeper.pid(); }),
      errands_(context, sweeper_),
      workers_(context, sockets_, releases_, sweeper_, errands_),
      hooks_(context, errands_),
      schedules_(context),
      planner_(context, releases_, [this](const config::Config& config) { return configure_server(config); }),
      operations_(context, planner_, releases_,
                  [this](const auto& reply, const auto& failed) { upgrade(reply, failed); }),
      systemd_(context.loop),
      signal_watch_(context.loop, signals.get(), EPOLLIN, [this](uint32_t) { take_signals(); }),
      deadline_timer_(context.loop, [] {}),
      systemd_timer_(context.loop, [this] { tell_systemd(); }) {
  signal_watch_.put_first();
  context.journal.subscribe([this](const logs::Event& event) {
    if (server_) server_->publish(event);
    if (context_.root.shutting_down) shutdown_losses_.add(event);
  });
}

int Supervisor::run(Started started) {
  started_ = std::move(started);
  reap();  // those that ended during an upgrade
  for (settle(); !has_finished(); settle()) context_.loop.run_once();

  context_.journal.write(logs::Level::info, logs::EventKind::shutdown, "", "everything has stopped");
  context_.journal.flush();
  context_.keeper.quit();
  reap();
  for (const server::Reply& reply : shutdown_replies_)
    reply.finish({ExitStatus::ok, "shut down" + shutdown_losses_.text()});
  close_server();
  return *context_.cluster.exit_status();
}

bool Supervisor::has_finished() {
  if (give_up_ && Clock::now() >= *give_up_) return true;
  return context_.cluster.has_finished() && hooks_.idle() && errands_.empty() && sweeper_.wind_up();
}

void Supervisor::take_signals() {
  const auto [signal, pid] = os::next_signal(signals_);
  if (signal == SIGCHLD) {
    // Waiting for any child walks them all, so the one that is named is replaced first.
    if (pid > 0) reap(pid);
    context_.keeper.kill_if_stopped();
    settle();
    reap();
  } else if (signal == SIGHUP) {
    reload_unasked();
  } else if (signal == SIGTERM || signal == SIGINT || signal == SIGQUIT) {
    const bool again = context_.cluster.exit_status() && !finishing_shutdown_;
    shut_down(config::signal_name(signal), again && signal != SIGTERM);
  }
}

// As PID 1 or a subreaper we are also given orphans, which need nothing more.
void Supervisor::reap(pid_t which) {
  int status = 0;
  for (pid_t pid = 0; pid != which && (pid = ::waitpid(which, &status, WNOHANG)) > 0;) {
    if (!workers_.reaped(pid, status) && !errands_.reaped(pid, status)) context_.keeper.reaped(pid);
  }
}

// Lets the lifecycle and the commands run until they wait for the outside world.
void Supervisor::settle() {
  constexpr int kMaxRounds = 32;  // spawns that fail at once must not starve the loop
  bool busy = true;
  for (int round = 0; busy && round < kMaxRounds; ++round) {
    const std::vector<core::Action> actions = context_.cluster.step(Clock::now());
    if (context_.cluster.exit_status() && !context_.root.shutting_down) shut_down("", false);
    save_changes();
    perform(actions);
    for (const std::string& name : std::exchange(retuned_, {})) {
      workers_.refresh(name);
      schedules_.refresh(name, context_.root.upgraded_at.value_or(WallClock::now()));
    }
    context_.root.upgraded_at.reset();
    releases_.prune(std::exchange(changed_, {}));
    busy = context_.cluster.needs_step() || operations_.advance() || advance_start_up();
  }
  hooks_.launch();
  context_.keeper.commit();
  context_.journal.flush();
  // What else the keeper has said meanwhile may call for another round.
  if (operations_.has_answers() && sockets_.await_closed()) busy = true;
  operations_.answer();

  std::optional<TimePoint> deadline = busy ? Clock::now() : context_.cluster.deadline();
  if (give_up_) deadline = std::min(*give_up_, deadline.value_or(*give_up_));
  deadline ? deadline_timer_.at(*deadline) : deadline_timer_.cancel();
}

void Supervisor::save_changes() {
  for (const auto& [name, changes] : context_.cluster.take_changes()) {
    const core::Service* service = context_.cluster.find(name);
    service != nullptr ? save(context_.keeper, *service, changes) : forget_service(context_.keeper, name);
    changed_.insert(name);
    if (service == nullptr || changes.spec) retuned_.insert(name);
    if (service != nullptr && changes.spec) releases_.retune(service->spec());
    if (!systemd_timer_.armed()) systemd_timer_.after(200ms);
  }
}

// The keeper knows of each action before it is taken, so a successor can finish what we began.
void Supervisor::perform(const std::vector<core::Action>& actions) {
  const auto is_spawn = [](const core::Action& action) {
    return std::holds_alternative<core::Spawn>(action.what);
  };
  for (const core::Action& action : actions) {
    if (is_spawn(action)) workers_.perform(action);
  }
  if (!actions.empty()) context_.keeper.commit_now();
  for (const core::Action& action : actions) {
    announce(context_, workers_, action);
    if (!is_spawn(action)) workers_.perform(action);
  }
}

bool Supervisor::advance_start_up() {
  if (!start_up_ || reloading_at_start_ || context_.cluster.exit_status()) return false;
  const bool moved = start_up_->advance(context_.cluster);
  if (!start_up_->has_finished()) return moved;
  if (start_up_->failure()) start_up_failure_ = start_up_->failure();
  start_up_.reset();
  context_.journal.write(
      start_up_failure_ ? logs::Level::warning : logs::Level::info, logs::EventKind::started, "",
      start_up_failure_ ? "start-up has ended, with failures; see `status`" : "every service is ready");
  tell_systemd();
  systemd_.send("READY=1");
  started_(start_up_failure_);
  return true;
}

void Supervisor::tell_systemd() {
  if (!systemd_.is_connected()) return;
  int ready = 0;
  int wanted = 0;
  std::string behind;
  for (const auto& [name, service] : context_.cluster.services()) {
    if (service.is_down()) continue;
    ++wanted;
    ready += service.is_ready() ? 1 : 0;
    if (!service.is_ready() && behind.size() < 100)
      behind += (behind.empty() ? "; not ready: " : ", ") + name;
  }
  const bool stopping = context_.cluster.exit_status().has_value();
  const std::string status =
      stopping ? "stopping" : fmt::format("{} of {} services ready{}", ready, wanted, behind);
  if (status != std::exchange(systemd_status_, status)) systemd_.send("STATUS=" + status);
  // Our own timeouts bound a start, a reload and a stop, so systemd's need only catch a supervisor that
  // hangs.
  if (!start_up_ && !stopping && operations_.empty()) return;
  systemd_.send("EXTEND_TIMEOUT_USEC=10000000");
  systemd_timer_.after(500ms);
}

}  // namespace kume::daemon
