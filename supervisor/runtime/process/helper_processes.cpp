#include "runtime/process/helper_processes.h"

#include <sys/wait.h>

#include <csignal>

#include "common/file.h"

namespace kume::runtime {

core::Ending ending_from(int wait_status) {
  if (WIFEXITED(wait_status)) return core::ending::Code{WEXITSTATUS(wait_status)};
  return core::ending::Signal{WTERMSIG(wait_status), WCOREDUMP(wait_status) != 0};
}

Result<os::SpawnRequest, StartError> helper_request(const Invocation& invocation,
                                                    const config::Command& command,
                                                    const std::function<void(config::Environment&)>& adjust) {
  os::SpawnRequest request = KUME_TRY(invocation.request(command));
  adjust(request.environment);
  invocation.set_target(request, KUME_TRY(invocation.find(command)));
  return request;
}

// Workers' ids count up from 1. These have the top bit set, and start where no earlier supervisor's did.
HelperProcesses::HelperProcesses(EventLoop& loop, BlockingPool& pool, os::Spawner& spawner,
                                 const os::PidTable& pid_table, keeper::Link& keeper, Sweeper& sweeper)
    : loop_(loop),
      pool_(pool),
      spawner_(spawner),
      pid_table_(pid_table),
      keeper_(keeper),
      sweeper_(sweeper),
      next_id_(static_cast<uint32_t>(Clock::now().time_since_epoch() / std::chrono::microseconds(100))) {}

uint32_t HelperProcesses::run(Request request) {
  const uint32_t id = next_id_++ | 0x8000'0000;
  Helper& helper = helpers_[id];
  helper.request = std::move(request);
  helper.timer.emplace(loop_, [this, id, allowed = helper.request.timeout] {
    cancel(id, core::ending::TimedOut{allowed, true});
  });
  helper.timer->after(helper.request.timeout);
  helper.lookup = pool_.run(helper.request.key, helper.request.make, [this, id](auto made) {
    if (!made) return cancel(id, made.error());
    if (const auto spawned = spawn(id, *std::move(made)); !spawned) cancel(id, StartError(spawned.error()));
  });
  return id;
}

Result<> HelperProcesses::spawn(uint32_t id, os::SpawnRequest request) {
  Helper& helper = helpers_.at(id);
  const auto& log_as = helper.request.log_as;
  request.tag = tag(id);
  request.fds.resize(3, -1);
  std::vector<Fd> child_ends;
  if (!helper.request.input.empty())
    request.fds[STDIN_FILENO] = child_ends.emplace_back(KUME_TRY(memory_file(helper.request.input))).get();
  for (int fd = STDOUT_FILENO; log_as && fd <= STDERR_FILENO; ++fd) {
    os::Pipe pipe = KUME_TRY(os::output_pipe());
    helper.output[fd == STDOUT_FILENO ? "out" : "err"] = std::move(pipe.read);
    request.fds[fd] = child_ends.emplace_back(std::move(pipe.write)).get();
  }
  helper.child = KUME_TRY(spawner_.spawn(std::move(request)));
  by_pid_[helper.child->pid()] = id;
  if (!log_as) return {};
  const keeper::Process record{
      .id = id, .service = log_as->first, .slot = log_as->second, .pid = helper.child->pid()};
  keeper_.put(keeper::process_key(id), keeper::encode(record), os::borrow(helper.output));
  return {};
}

void HelperProcesses::cancel(uint32_t id, core::Ending why) {
  const auto found = helpers_.find(id);
  if (found == helpers_.end() || !found->second.lookup) return;  // it is ending already
  Helper& helper = found->second;
  helper.lookup.reset();
  helper.failure = std::move(why);
  if (helper.child) return void(::kill(helper.child->pid(), SIGKILL));
  helper.timer.emplace(loop_, [this, id] { finish(id); });
  helper.timer->after(Duration::zero());
}

void HelperProcesses::cancel_all() {
  for (const auto& [id, helper] : helpers_) cancel(id);
}

bool HelperProcesses::reaped(pid_t pid, int status) {
  const auto entry = by_pid_.extract(pid);
  if (!entry) return false;
  const uint32_t id = entry.mapped();
  Helper& helper = helpers_.at(id);
  helper.lookup.reset();
  if (const auto failure = std::exchange(helper.child, nullptr)->failure()) helper.failure = *failure;
  if (!helper.failure && status != 0) helper.failure = ending_from(status);
  sweeper_.sweep(tag(id), {.reaped = true, .expected = true}, SIGKILL, [this, id](size_t) { finish(id); });
  return true;
}

void HelperProcesses::finish(uint32_t id) {
  keeper_.erase(keeper::process_key(id));
  const auto entry = helpers_.extract(id);
  entry.mapped().request.done(entry.mapped().failure);
}

}  // namespace kume::runtime
