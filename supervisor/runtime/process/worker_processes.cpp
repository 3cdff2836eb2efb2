#include "runtime/process/worker_processes.h"

#include <sys/wait.h>

#include <csignal>

#include "os/self.h"
#include "runtime/process/helper_processes.h"

namespace kume::runtime {
namespace {

// The cgroup tells of a kill for lack of memory even when the process was not our child.
core::Ending with_oom_kill(WorkerProcess& process, core::Ending how) {
  const auto* signalled = std::get_if<core::ending::Signal>(&how);
  const bool may_be =
      signalled != nullptr ? signalled->signal == SIGKILL : !std::holds_alternative<StartError>(how);
  const auto kill = process.cgroup && may_be ? process.cgroup->oom_kill() : os::Cgroup::OomKill::none;
  if (kill == os::Cgroup::OomKill::none) return how;
  const uint64_t peak =
      std::max(process.cgroup->peak_memory(), process.exit_usage.value_or(ExitUsage{}).peak_rss_bytes);
  if (kill == os::Cgroup::OomKill::at_own_limit) {
    process.exit_usage = {peak};
    return core::ending::OutOfMemory{process.release->process.resources.value_or(config::Resources{}).memory};
  }
  if (signalled != nullptr) process.exit_usage = {peak, "system_memory"};
  return how;
}

}  // namespace

WorkerProcesses::WorkerProcesses(EventLoop& loop, os::Spawner& spawner, os::PidTable& pid_table,
                                 keeper::Link& keeper, Sweeper& sweeper, Observer observer)
    : loop_(loop),
      spawner_(spawner),
      pid_table_(pid_table),
      keeper_(keeper),
      sweeper_(sweeper),
      observer_(std::move(observer)),
      cgroup_timer_(loop, [this] { remove_cgroups(); }) {}

WorkerProcesses::~WorkerProcesses() {
  for (const auto& [tag, cgroup] : unused_cgroups_) cgroup->destroy();
  os::release_cgroups();
}

const WorkerProcess* WorkerProcesses::find(core::WorkerId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

std::vector<pid_t> WorkerProcesses::descendants(os::Tag tag) const {
  if (std::exchange(scanned_at_, loop_.woke_at()) != loop_.woke_at()) {
    descendants_ = os::tagged_processes([this](pid_t pid) { return is_main_process(pid); },
                                        [this](os::Tag each) { return pid_table_.is_ours(each); });
  }
  const auto found = descendants_.find(tag);
  return found == descendants_.end() ? std::vector<pid_t>() : found->second;
}

std::vector<pid_t> WorkerProcesses::tree(const WorkerProcess& process) const {
  if (!process.running) return {};
  std::vector<pid_t> pids = descendants(process.record.tag);
  pids.insert(pids.begin(), process.record.pid);
  return pids;
}

WorkerProcess& WorkerProcesses::add(const core::WorkerRef& worker, std::shared_ptr<const Release> release) {
  WorkerProcess& process = by_id_[worker.id];
  process.ref = worker;
  process.record = {.id = worker.id,
                    .service = worker.service,
                    .slot = worker.slot,
                    .generation = release->generation,
                    .uid = release->uid(),
                    .tag = pid_table_.tag(worker.id)};
  process.release = std::move(release);
  return process;
}

void WorkerProcesses::make_spare() {
  spawner_.make_spare();
  while (spare_pipes_.size() < 2) {
    auto pipe = os::output_pipe();
    if (!pipe) return;
    spare_pipes_.push_back(*std::move(pipe));
  }
}

Result<os::Pipe> WorkerProcesses::take_pipe() {
  if (spare_pipes_.empty()) return os::output_pipe();
  os::Pipe pipe = std::move(spare_pipes_.back());
  spare_pipes_.pop_back();
  return pipe;
}

Result<> WorkerProcesses::open_streams(core::WorkerId id, os::SpawnRequest& request,
                                       std::vector<Fd>& child_ends) {
  WorkerProcess& process = by_id_.at(id);
  const Release& release = *process.release;
  const auto give = [&](int number, Fd end) {
    // So that it can open /dev/stdout by name.
    if (release.account) std::ignore = ::fchown(end.get(), release.uid(), release.gid());
    request.fds[number] = child_ends.emplace_back(std::move(end)).get();
  };
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
    os::Pipe pipe = KUME_TRY(release.process.tty ? os::output_terminal() : take_pipe());
    process.output[number == STDOUT_FILENO ? "out" : "err"] = std::move(pipe.read);
    give(number, std::move(pipe.write));
  }
  if (release.process.input == config::Input::open && request.fds[STDIN_FILENO] < 0)
    release.process.tty ? void(request.fds[STDIN_FILENO] = request.fds[STDOUT_FILENO])
                        : give(STDIN_FILENO, KUME_TRY(os::silent_input()));
  // Python holds back what it prints to a pipe, and loses that when a signal ends it.
  request.environment.try_emplace("PYTHONUNBUFFERED", "1");
  if (release.process.tty) request.environment.try_emplace("TERM", "xterm-256color");
  save(process, true);
  return {};
}

// The keeper has its pipes before the process exists, and the pid table its pid from that moment.
Result<> WorkerProcesses::spawn(core::WorkerId id, os::SpawnRequest request) {
  WorkerProcess& process = by_id_.at(id);
  process.entry = KUME_TRY(pid_table_.reserve(id));
  request.pid_record = &process.entry->pid;
  request.tag = process.record.tag;
  process.cgroup = request.cgroup;
  process.child = KUME_TRY(spawner_.spawn(std::move(request)));
  process.record.pid = process.child->pid();
  process.running = true;
  by_pid_[process.record.pid] = &process;
  save(process);
  process.watch.emplace(loop_, process.child->fd(), 0, [this, &process](uint32_t) {
    auto failure = finish_exec(process);
    if (!failure) return;
    // It has closed its descriptors on its way out, so this does not wait.
    process.reaped = ::waitpid(process.record.pid, nullptr, 0) > 0;
    end(process, *std::move(failure));
  });
  return {};
}

std::optional<StartError> WorkerProcesses::finish_exec(WorkerProcess& process) {
  process.watch.reset();
  auto failure = std::exchange(process.child, nullptr)->failure();
  if (!failure) observer_.started(process);
  process.has_run = !failure;
  return failure;
}

void WorkerProcesses::find_cgroups() {
  unused_cgroups_ = os::Cgroup::find([this](os::Tag tag) { return pid_table_.is_ours(tag); });
  cgroup_timer_.after(Duration::zero());
}

void WorkerProcesses::remove_cgroups() {
  std::erase_if(unused_cgroups_, [](const auto& entry) { return entry.second->remove(); });
  for (const auto& [tag, cgroup] : unused_cgroups_) cgroup->kill();
  if (!unused_cgroups_.empty()) cgroup_timer_.after(std::chrono::milliseconds(200));
}

std::optional<core::Ending> WorkerProcesses::adopt(core::WorkerId id, keeper::Process record,
                                                   os::NamedFds output, os::PidTable::Entry* entry) {
  WorkerProcess& process = by_id_.at(id);
  process.record = std::move(record);
  process.output = std::move(output);
  process.entry = entry;
  process.has_run = true;
  if (auto own = unused_cgroups_.extract(process.record.tag)) process.cgroup = std::move(own.mapped());
  process.record.pid = entry->pid;
  process.handle = pid_table_.find_process(*entry);
  save(process, true);
  if (!process.handle) return with_oom_kill(process, foreign_ending(process));
  process.running = true;
  by_pid_[process.record.pid] = &process;
  if (os::is_own_child(process.record.pid)) {
    process.handle.reset();  // SIGCHLD reports its end, so an upgrade needs no extra fd for each worker
  } else {
    process.watch.emplace(loop_, process.handle.get(), EPOLLIN,
                          [this, &process](uint32_t) { end(process, foreign_ending(process)); });
  }
  return std::nullopt;
}

core::Ending WorkerProcesses::foreign_ending(WorkerProcess& process) {
  const pid_t pid = process.record.pid;
  int status = 0;
  process.reaped =
      pid > 1 && ::waitpid(pid, &status, WNOHANG) == pid;  // after an upgrade it is still our child
  if (process.reaped) return ending_from(status);
  const auto foreign = process.handle ? os::foreign_exit_status(process.handle, pid) : std::nullopt;
  return foreign ? ending_from(*foreign) : core::ending::Unknown{};
}

bool WorkerProcesses::reaped(const os::Reaped& child) {
  const auto found = by_pid_.find(child.pid);
  if (found == by_pid_.end()) return false;
  WorkerProcess& process = *found->second;
  process.reaped = true;
  const auto failure = process.child ? finish_exec(process) : std::nullopt;
  if (!failure) process.exit_usage = exit_usage_.read(child, process.release->process.limits);
  end(process, failure ? core::Ending(*failure) : ending_from(child.status));
  return true;
}

void WorkerProcesses::end(WorkerProcess& process, core::Ending how) {
  by_pid_.erase(process.record.pid);
  process.running = false;
  process.watch.reset();
  process.handle.reset();
  observer_.ended(process, with_oom_kill(process, std::move(how)));
}

// Our own child's pid stays its own until we reap it.
void WorkerProcesses::send(core::WorkerId id, int signal) const {
  const WorkerProcess& process = by_id_.at(id);
  if (process.handle) {
    os::signal_process(process.handle, signal);
  } else if (process.running && process.record.pid > 1) {
    ::kill(process.record.pid, signal);
  }
}

void WorkerProcesses::stop(core::WorkerId id, const core::action::Stop& stop) {
  const auto signal_main = [this, id, signal = stop.signal] {
    if (!by_id_.contains(id)) return;
    send(id, signal);
    send(id, SIGCONT);  // or a stopped process would never act on it
    by_id_.at(id).record.signalled = true;
    save(by_id_.at(id));
  };
  const keeper::Process& record = by_id_.at(id).record;
  sweeper_.stop(record.tag, record.pid, {stop.signal, stop.scope, stop.patience, signal_main});
}

void WorkerProcesses::kill(core::WorkerId id) {
  const WorkerProcess& process = by_id_.at(id);
  send(id, SIGKILL);
  if (process.cgroup) process.cgroup->kill();
  process.running ? sweeper_.signal(process.record.tag, process.record.pid, SIGKILL)
                  : sweeper_.kill(process.record.tag);
}

void WorkerProcesses::sweep(core::WorkerId id, const core::action::Sweep& sweep,
                            std::function<void(size_t)> done) {
  const WorkerProcess& process = by_id_.at(id);
  if (process.cgroup && sweep.signal == SIGKILL) process.cgroup->kill();
  sweeper_.sweep(process.record.tag, {process.reaped, sweep.planned}, sweep.signal, std::move(done));
}

void WorkerProcesses::forget(core::WorkerId id) {
  keeper_.erase(keeper::process_key(id));
  if (os::PidTable::Entry* entry = by_id_.at(id).entry) pid_table_.release(entry);
  if (const auto& cgroup = by_id_.at(id).cgroup) {
    unused_cgroups_[pid_table_.tag(id)] = cgroup;
    remove_cgroups();
  }
  by_id_.erase(id);
}

void WorkerProcesses::save(const WorkerProcess& process, bool with_fds) {
  keeper_.put(keeper::process_key(process.record.id), keeper::encode(process.record),
              with_fds ? os::borrow(process.output) : os::BorrowedFds());
}

}  // namespace kume::runtime
