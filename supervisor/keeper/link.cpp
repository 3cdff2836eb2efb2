#include "keeper/link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "common/environment.h"
#include "keeper/exec_state.h"
#include "keeper/keeper.h"
#include "os/self.h"
#include "os/unix_socket.h"

namespace kume::keeper {

using namespace std::chrono_literals;
using Type = Message::Type;

constexpr auto kPatience = 10s;

namespace {

// A supervisor needs some fds of its own, and a handle on each worker that is not its child.
Result<> check_room_to_adopt(const Records& records) {
  size_t needed = 24;
  for (const auto& [key, record] : records) {
    const auto process = key.starts_with(kProcessPrefix) ? decode<Process>(record.value) : Error{};
    if (process && !os::is_own_child(process->pid)) ++needed;
  }
  const auto room = os::check_spare_files(needed);
  if (room) return {};
  return error("cannot adopt the running workers: {}; raise it, or end them with `shutdown --kill`",
               room.error().message);
}

}  // namespace

Result<std::optional<Inheritance>> take_over(const os::RuntimeDir& runtime_dir) {
  if (auto passed = read_exec_state(); !passed || *passed) return passed;
  // The keeper hangs up until it has seen the last supervisor go.
  for (const TimePoint deadline = Clock::now() + kPatience;; std::this_thread::sleep_for(2ms)) {
    auto socket = os::connect_unix(runtime_dir.keeper_socket());
    if (!socket && (socket.error().code == ENOENT || socket.error().code == ECONNREFUSED))
      return std::optional<Inheritance>();
    if (!socket) return socket.error();
    const ucred keeper = os::peer_credentials(socket->get());
    if (keeper.uid != ::geteuid())
      return error("the keeper at {} belongs to uid {}, not to us", runtime_dir.path, keeper.uid);

    if (keeper.pid > 1) ::kill(keeper.pid, SIGCONT);  // it may have been stopped while it had no supervisor

    Inheritance inheritance{.connection = Fd(::fcntl(socket->get(), F_DUPFD_CLOEXEC, 0))};
    Channel channel(*std::move(socket));
    channel.send(Type::hand_over);
    channel.flush();
    while (auto message = channel.receive_within(kPatience)) {
      if (message->type == Type::commit && !message->fds.empty()) {
        inheritance.keeper = std::move(message->fds.begin()->second);
        KUME_TRY(check_room_to_adopt(inheritance.records));
        return std::optional(std::move(inheritance));
      }
      inheritance.records[message->key] = {std::move(message->value), std::move(message->fds)};
    }
    if (Clock::now() > deadline) {
      return error(
          "the keeper (pid {}) did not hand over its workers: it is stuck, or our limit on open files is "
          "too low; `shutdown --kill` ends it and them",
          keeper.pid);
    }
  }
}

Link::Link(EventLoop& loop, os::Spawner& spawner, const os::InstanceLock& instance,
           std::function<void(std::string)> warn)
    : loop_(loop),
      spawner_(spawner),
      instance_(instance),
      warn_(std::move(warn)),
      replace_timer_(loop, [this] { replace(); }),
      question_timer_(loop,
                      [this] {
                        for (const auto& [id, done] : std::exchange(questions_, {})) done({});
                      }),
      stall_timer_(loop, [this] { kill(); }),
      exit_timer_(loop, [this] { reaped(pid_.value_or(0)); }) {}

Result<> Link::start(const Inheritance& inherited) {
  predecessor_.reset(::fcntl(inherited.keeper.get(), F_DUPFD_CLOEXEC, 0));
  predecessor_connection_.reset(::fcntl(inherited.connection.get(), F_DUPFD_CLOEXEC, 0));
  return spawn();
}

Result<> Link::spawn() {
  auto [ours, theirs] = KUME_TRY(os::stream_pair());
  // Our very own program, even if its file has been replaced.
  os::SpawnRequest request{.program = "/proc/self/exe",
                           .arguments = {kProgramName, instance_.runtime_dir.path},
                           .environment = os::own_environment(),
                           .dir = "/",
                           .fds = {-1, STDOUT_FILENO, STDERR_FILENO, theirs.get(), instance_.lock.get(),
                                   predecessor_connection_.get()}};
  const auto child = spawner_.spawn(std::move(request));
  if (!child) return error("cannot start the keeper: {}", child.error().message);
  os::wait_for((*child)->fd(), 0, kPatience / 1ms);
  if (const auto failure = (*child)->failure()) return error("cannot start the keeper: {}", failure->message);
  pid_ = (*child)->pid();
  spawned_ = Clock::now();
  channel_.emplace(std::move(ours));
  watch_.emplace(loop_, channel_->fd(), EPOLLIN, [this](uint32_t) { read_messages(); });

  for (const auto& [key, record] : records_) channel_->send(Type::put, key, record.value, record.fds);
  channel_->send(Type::commit);
  channel_->send(Type::activate, {}, {},
                 predecessor_ ? os::BorrowedFds{{"keeper", predecessor_.get()}} : os::BorrowedFds{});
  for (const auto& [id, done] : questions_) channel_->send(Type::last_lines, std::to_string(id));
  send_all();
  return {};
}

bool Link::reaped(pid_t pid) {
  if (pid != pid_) return false;
  exit_timer_.cancel();
  pid_.reset();
  disconnect();
  quick_deaths_ = Clock::now() - spawned_ < 50ms ? quick_deaths_ + 1 : 0;
  replace_timer_.after(quick_deaths_ < 5 ? 0s : 1s);
  warn_(fmt::format("the keeper (pid {}) has died; starting another", pid));
  return true;
}

bool Link::is_stopped() const {
  siginfo_t info{};
  return pid_ && ::waitid(P_PID, *pid_, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

void Link::kill_if_stopped() {
  if (is_stopped()) kill();
}

// It is replaced once it has been reaped, or without that if a mount that hangs keeps it from ending.
void Link::kill() {
  if (is_stopped()) warn_(fmt::format("the keeper (pid {}) was stopped by a signal; killing it", *pid_));
  disconnect();
  if (pid_) ::kill(*pid_, SIGKILL);
  if (!exit_timer_.armed()) exit_timer_.after(2s);
}

void Link::replace() {
  replace_timer_.cancel();
  if (const auto spawned = spawn(); !spawned) {
    warn_(spawned.error().message);
    replace_timer_.after(1s);
  }
}

void Link::disconnect() {
  watch_.reset();
  channel_.reset();
  stall_timer_.cancel();
}

void Link::put(const std::string& key, std::string value, os::BorrowedFds fds) {
  const auto [entry, added] = records_.try_emplace(key);
  if (!added && fds.empty() && entry->second.value == value) return;
  if (channel_) channel_->send(Type::put, key, value, fds);
  entry->second.value = std::move(value);
  if (!fds.empty()) entry->second.fds = std::move(fds);
  uncommitted_ = true;
}

bool Link::erase(const std::string& key) {
  if (records_.erase(key) == 0) return false;
  if (channel_) channel_->send(Type::erase, key);
  // Its fds are about to be closed, and its put may still be queued.
  if (channel_ && channel_->borrows_fds()) flush();
  uncommitted_ = true;
  return true;
}

void Link::commit() {
  if (!channel_) return;
  if (std::exchange(uncommitted_, false)) channel_->send(Type::commit);
  if (channel_->has_backlog()) flush();
}

std::map<std::string, std::string> Link::values() const {
  std::map<std::string, std::string> values;
  for (const auto& [key, record] : records_) values.emplace(key, record.value);
  return values;
}

void Link::flush() {
  if (!channel_) return;
  const bool progressed = channel_->flush();
  watch_->change(channel_->has_backlog() ? EPOLLIN | EPOLLOUT : EPOLLIN);
  // A keeper that takes nothing for long keeps nothing safe.
  if (!channel_->has_backlog()) {
    stall_timer_.cancel();
  } else if (progressed || !stall_timer_.armed()) {
    stall_timer_.after(kPatience);
  }
}

void Link::read_messages() {
  flush();
  while (const auto message = channel_->receive()) {
    question_timer_.after(2s);
    if (message->type == Type::dropped) {
      if (auto counts = decode<DroppedLines>(message->value)) dropped_ = *std::move(counts);
    } else if (const auto id = whole_number(message->key).value_or(0); questions_.contains(id)) {
      const auto lines = decode<Lines>(message->value);
      questions_.extract(questions_.lower_bound(id)).mapped()(lines ? *lines : Lines{});
    }
  }
  if (questions_.empty()) question_timer_.cancel();
  if (channel_->is_broken()) kill();  // normally it has ended already
}

void Link::ask_last_lines(uint32_t id, std::function<void(const Lines&)> done) {
  ask(id, [done = std::move(done)](const std::optional<Lines>& lines) { done(lines.value_or(Lines{})); });
}

void Link::ask(uint32_t id, std::function<void(const std::optional<Lines>&)> done) {
  questions_.emplace(id, std::move(done));
  if (channel_) channel_->send(Type::last_lines, std::to_string(id));
  if (!question_timer_.armed()) question_timer_.after(2s);
}

void Link::send_all() {
  channel_->flush_within(kPatience, [this] { return is_stopped(); }) ? flush() : kill();
}

bool Link::commit_and_wait() {
  if (channel_ && std::exchange(uncommitted_, false)) channel_->send(Type::commit);
  if (channel_ && channel_->has_backlog()) send_all();
  return channel_.has_value();
}

// The keeper answers in order, and about no process before it is active. No process has the id 0.
void Link::sync(const std::function<void(bool)>& done) {
  if (channel_ && std::exchange(uncommitted_, false)) channel_->send(Type::commit);
  ask(0, [done](const std::optional<Lines>& answer) { done(answer.has_value()); });
}

void Link::ask_to_listen() {
  if (channel_) channel_->send(Type::listen);
}

void Link::pass_attachment(const Fd& connection) {
  if (channel_) channel_->send(Type::attach, {}, {}, {{"connection", connection.get()}});
  flush();
}

bool Link::confirm() {
  sync([](bool) {});
  const TimePoint deadline = Clock::now() + kPatience;
  while (questions_.contains(0) && commit_and_wait() && Clock::now() < deadline)
    os::wait_for(channel_->fd(), POLLIN, 100) ? read_messages() : kill_if_stopped();
  const bool answered = !questions_.contains(0);
  while (questions_.contains(0)) questions_.extract(0).mapped()({});
  return answered && channel_;
}

Result<ExecState> Link::prepare_exec() {
  if (!confirm()) {
    if (pid_ && !channel_ && os::wait_for(os::open_process(*pid_).get(), POLLIN, 1000))
      reaped(::waitpid(*pid_, nullptr, 0));
    if (!pid_) replace();
    if (!confirm()) return error("the keeper does not answer; try again");
  }
  return write_exec_state(records_, *pid_, channel_->fd());
}

void Link::quit() {
  if (!pid_ && !spawn()) return;
  const Fd process = os::open_process(*pid_);
  commit();
  if (channel_) channel_->send(Type::quit);
  if (!commit_and_wait() || !os::wait_for(process.get(), POLLIN, 5000)) os::signal_process(process, SIGKILL);
  if (os::wait_for(process.get(), POLLIN, 1000)) ::waitpid(*pid_, nullptr, 0);
  pid_.reset();
  disconnect();
}

}  // namespace kume::keeper
