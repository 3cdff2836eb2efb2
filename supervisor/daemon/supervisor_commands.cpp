#include <csignal>
#include <future>

#include "config/units.h"
#include "daemon/snapshot.h"
#include "daemon/supervisor.h"
#include "keeper/exec_state.h"
#include "os/self.h"

namespace kume::daemon {

using namespace std::chrono_literals;
using Verb = api::Command::Verb;

std::optional<api::Status> Supervisor::snapshot(const server::Scope& scope) {
  const auto promise = std::make_shared<std::promise<api::Status>>();
  auto future = promise->get_future();
  context_.loop.post([this, promise, scope] {
    api::Status taken = take_snapshot(context_, workers_, sockets_, schedules_, scope);
    using enum api::SupervisorState;
    taken.supervisor.state = context_.cluster.exit_status() ? stopping : start_up_ ? starting : running;
    promise->set_value(std::move(taken));
  });
  for (const TimePoint deadline = Clock::now() + 10s; !closing_ && Clock::now() < deadline;) {
    if (future.wait_for(10ms) == std::future_status::ready) return future.get();
  }
  return std::nullopt;
}

void Supervisor::submit(api::Command command, server::Reply reply) {
  context_.loop.post(
      [this, command = std::move(command), reply = std::move(reply)] { obey(command, reply); });
}

void Supervisor::obey(api::Command command, server::Reply reply) {
  if (command.verb == Verb::shutdown) {
    shutdown_replies_.push_back(std::move(reply));
    shut_down("the shutdown command", command.kill);
  } else if (command.verb == Verb::signal) {
    send_signal(command, reply);
  } else if (context_.cluster.exit_status()) {
    reply.finish({ExitStatus::failed, "the supervisor is shutting down"});
  } else {
    operations_.submit(std::move(command), std::move(reply));
    if (!systemd_timer_.armed()) systemd_timer_.after(200ms);
  }
}

// The outcome goes to the events.
void Supervisor::reload_unasked() {
  obey({.verb = Verb::reload}, {[](const std::string&) {}, [](const api::Outcome&) {}});
}

void Supervisor::send_signal(const api::Command& command, const server::Reply& reply) {
  const auto names = planner_.select(command);
  if (!names) return reply.finish({static_cast<ExitStatus>(names.error().code), names.error().message});
  if (command.number < 1 || command.number >= NSIG)
    return reply.finish({ExitStatus::bad_input, "there is no such signal"});
  const std::string signal = config::signal_name(command.number);
  int total = 0;
  for (const std::string& name : *names) {
    const auto& slots = context_.cluster.find(name)->slots();
    int count = 0;
    for (int slot = 0; slot < static_cast<int>(slots.size()); ++slot) {
      core::for_each_worker(slots[slot], [&](const core::Worker& state) {
        const Worker* worker = workers_.find(state.id);
        if (worker == nullptr || !worker->is_running() || command.slot.value_or(slot) != slot) return;
        worker->send(command.number);
        ++count;
      });
    }
    if (count > 0)
      context_.journal.write(logs::Level::info, logs::EventKind::command, name,
                             fmt::format("sent {} to {} worker{}", signal, count, count == 1 ? "" : "s"));
    total += count;
  }
  if (total == 0) return reply.finish({ExitStatus::failed, "no such worker is running"});
  reply.finish({ExitStatus::ok, fmt::format("sent {} to {} worker{}", signal, total, total == 1 ? "" : "s")});
}

// `why` is empty when an essential service has ended, which has been announced.
void Supervisor::shut_down(const std::string& why, bool kill) {
  finishing_shutdown_ = false;
  if (!std::exchange(context_.root.shutting_down, true)) {
    save(context_.keeper, context_.root);
    if (!why.empty())
      context_.journal.write(logs::Level::info, logs::EventKind::shutdown, "", "shutting down, on " + why);
  }
  systemd_.send("STOPPING=1");
  systemd_timer_.after(0s);
  context_.cluster.shut_down(0);
  operations_.abort("interrupted: the supervisor is shutting down");
  if (!kill || give_up_) return;
  context_.cluster.kill_all();
  hooks_.cancel_waiting();
  errands_.kill_all();
  give_up_ = Clock::now() + 10s;
}

void Supervisor::upgrade(const server::Reply& reply, const std::function<void(const std::string&)>& failed) {
  reply.progress("checking " + command_.program);
  check_new_program(context_, errands_, command_, [this, reply, failed](const Result<NewProgram>& program) {
    if (context_.cluster.exit_status()) return;
    const std::string failure =
        program ? become_new_program(reply, *program)
                : fmt::format("{} will not do: {}", command_.program, program.error().message);
    context_.journal.write(logs::Level::error, logs::EventKind::upgrade, "", "not upgraded: " + failure);
    failed("not upgraded: " + failure);
  });
}

// Returns only on failure, with the reason.
std::string Supervisor::become_new_program(const server::Reply& reply, const NewProgram& program) {
  settle();
  if (context_.cluster.exit_status()) return "the supervisor is shutting down";
  // A few for changing keepers. 0.1.1 also opens a handle on each worker.
  if (const auto room = os::check_spare_files(16 + (program.reads_exec_state ? 0 : workers_.running()));
      !room)
    return room.error().message;
  context_.root.upgraded_at = WallClock::now();
  save(context_.keeper, context_.root);
  context_.root.upgraded_at.reset();
  auto state = context_.keeper.prepare_exec();
  if (!state) return state.error().message;

  reply.finish({ExitStatus::ok, "upgraded to Kume " + program.version});
  operations_.abort_waiting("the supervisor was upgraded before this command had ended; see `status`");
  if (start_up_) started_(core::Failure{"the supervisor was upgraded before start-up had ended"});
  close_server();
  const Error failure =
      execute_new_program(context_, claim_, command_, program.reads_exec_state ? &*state : nullptr);
  closing_ = false;
  std::ignore = open_server(true);
  return failure.message;
}

// Its threads must not wait for this one, which is waiting for them.
void Supervisor::close_server() {
  closing_ = true;
  server_.reset();
}

}  // namespace kume::daemon
