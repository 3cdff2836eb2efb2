#include "daemon/errands.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "common/file.h"
#include "config/units.h"

namespace kume::daemon {

core::Exit exit_from(int status) {
  if (WIFEXITED(status)) {
    return {core::Exit::Kind::code, WEXITSTATUS(status),
            fmt::format("exited with code {}", WEXITSTATUS(status))};
  }
  return {core::Exit::Kind::signal, WTERMSIG(status),
          fmt::format("was killed by {} (signal {}{})", config::signal_name(WTERMSIG(status)),
                      WTERMSIG(status), WCOREDUMP(status) ? ", core dumped" : "")};
}

Result<Fd> memory_file(std::string_view content) {
  Fd file(::memfd_create("kume", MFD_CLOEXEC));
  if (!file) return errno_error("cannot create a file in memory");
  KUME_TRY(write_all(file.get(), content));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

// Workers' ids count up from 1. These have the top bit set, and start where no earlier supervisor's did.
Errands::Errands(Context& context, Sweeper& sweeper)
    : context_(context),
      sweeper_(sweeper),
      next_id_(static_cast<uint32_t>(Clock::now().time_since_epoch() / std::chrono::microseconds(100))) {}

Result<uint32_t> Errands::run(os::SpawnRequest request, Duration timeout, Done done,
                              const std::optional<LogAs>& log_as) {
  const auto errand = std::make_shared<Errand>();
  errand->id = next_id_++ | 0x8000'0000;
  errand->done = std::move(done);
  request.tag = context_.pid_table.tag(errand->id);
  request.fds.resize(3, -1);
  std::vector<Fd> write_ends;
  for (int fd = STDOUT_FILENO; log_as && fd <= STDERR_FILENO; ++fd) {
    os::Pipe pipe = KUME_TRY(os::output_pipe());
    errand->pipes.push_back(std::move(pipe.read));
    request.fds[fd] = write_ends.emplace_back(std::move(pipe.write)).get();
  }
  const pid_t pid = KUME_TRY(context_.spawner.spawn(request));
  if (log_as) {
    const keeper::Process record{
        .id = errand->id, .service = log_as->service, .slot = log_as->slot, .pid = pid};
    context_.keeper.put(keeper::process_key(errand->id), keeper::encode(record),
                        {errand->pipes[0].get(), errand->pipes[1].get()});
  }
  errand->timeout.emplace(context_.loop, [this, pid, timeout] {
    running_.at(pid)->failure = "did not finish within " + config::duration_text(timeout);
    ::kill(pid, SIGKILL);
  });
  errand->timeout->after(timeout);
  running_[pid] = errand;
  return errand->id;
}

void Errands::cancel(uint32_t id) {
  for (const auto& [pid, errand] : running_) {
    if (errand->id == id) ::kill(pid, SIGKILL);
  }
}

bool Errands::reaped(pid_t pid, int status) {
  const auto entry = running_.extract(pid);
  if (!entry) return false;
  const std::shared_ptr<Errand>& errand = entry.mapped();
  errand->timeout.reset();
  if (!errand->failure && status != 0) errand->failure = exit_from(status).reason;
  const Sweeper::Ending ending{.reaped = true, .expected = true};
  sweeper_.sweep(context_.pid_table.tag(errand->id), ending, SIGKILL, [this, errand](size_t) {
    context_.keeper.erase(keeper::process_key(errand->id));
    errand->done(errand->failure);
  });
  return true;
}

void Errands::kill_all() {
  for (const auto& [pid, errand] : running_) ::kill(pid, SIGKILL);
}

}  // namespace kume::daemon
