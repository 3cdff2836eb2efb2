#include "daemon/worker.h"

#include <csignal>

namespace kume::daemon {

using namespace std::chrono_literals;

Worker::Worker(WorkerTools& tools, PeerTable& peers, std::shared_ptr<const Release> release,
               keeper::Process record)
    : tools_(tools),
      peers_(peers),
      release_(std::move(release)),
      record_(std::move(record)),
      readiness_timer_(context().loop, [this] { check_readiness(); }),
      health_timer_(context().loop, [this] { check_health(); }),
      watchdog_timer_(context().loop, [this] { miss_watchdog(); }),
      drain_timer_(context().loop, [this] { poll_drain(); }) {}

void Worker::forget() {
  context().keeper.erase(keeper::process_key(record_.id));
  ::unlink(context().surroundings.site.notify_socket(record_.id).c_str());
  if (entry_ != nullptr) context().ledger.release(entry_);
  if (!record_.peer) return;
  peers_.clear(*record_.peer);
  peers_.release(*record_.peer);
}

const core::Worker* Worker::state() const {
  return context().cluster.find(record_.service)->find(record_.slot, record_.id);
}

std::vector<pid_t> Worker::processes() const {
  if (!running_) return {};
  std::vector<pid_t> tree = tools_.census.descendants(record_.tag);
  tree.insert(tree.begin(), record_.pid);
  return tree;
}

std::string Worker::diagnose(const std::vector<std::string>& last_lines) const {
  std::string hint =
      lease_ && !lease_->waiting() ? lease_->diagnose(processes(), release_->location.file, last_lines) : "";
  if (hint.empty() && !last_probe_failure_.empty()) hint = "its last probe: " + last_probe_failure_;
  return hint;
}

void Worker::note(logs::Level level, const std::string& kind, const std::string& message) const {
  context().journal.write(level, kind, record_.service,
                          fmt::format("worker {} (pid {}) {}", record_.slot, record_.pid, message),
                          record_.slot, record_.pid);
}

// Once for a generation, as its workers all have the same trouble.
void Worker::log_hint(const std::string& hint) {
  if (hint.empty() || std::exchange(tools_.hinted[record_.service], record_.generation) == record_.generation)
    return;
  note(logs::Level::warning, "hint", "has not got ready: " + hint);
}

void Worker::cancel_checks() {
  for (Timer* timer : {&readiness_timer_, &health_timer_, &watchdog_timer_}) timer->cancel();
  if (probe_errand_) tools_.errands.cancel(*probe_errand_);
}

// The slot's record of how this worker ended or was given up on, unless a later one has replaced it.
const core::Exit* Worker::own_exit() const {
  const auto& last = context().cluster.find(record_.service)->slots()[record_.slot].last_exit;
  return last && last->worker == record_.id ? &*last : nullptr;
}

// Only an early success that will be retried is worth the census.
bool Worker::has_daemonized() const {
  const core::Exit* exit = own_exit();
  return exit != nullptr && exit->kind == core::Exit::Kind::code && exit->value == 0 && service().is_up() &&
         policy().restart == config::Restart::always && !policy().oneshot &&
         exit->at - state()->started < policy().min_uptime && !tools_.census.descendants(record_.tag).empty();
}

void Worker::drain() {
  cancel_checks();
  // Why it never got ready is best seen while it still runs.
  if (own_exit() != nullptr && own_exit()->kind == core::Exit::Kind::timeout) hint_ = diagnose({});
  if (!lease_) return poll_drain();
  lease_->retire();
  drain_timer_.after(0ms);  // when those that retire with it have, so that one list of sockets serves all
}

void Worker::poll_drain() {
  if (running_ && lease_ && !lease_->drain().done) return drain_timer_.after(5ms);
  service().drained(record_.slot, record_.id, Clock::now());
}

void Worker::signal_stop() {
  drain_timer_.cancel();
  if (!running_ || record_.signalled) return;
  if (const auto left = lease_ ? lease_->drain() : lending::Lease::Drain{}; !left.done && left.busy > 0) {
    service().count_cut(left.busy);
    note(
        logs::Level::warning, "cut",
        fmt::format("still had {} busy connection{} at drain_timeout", left.busy, left.busy == 1 ? "" : "s"));
  }
  const auto signal_main = [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->send(self->policy().stop_signal);
    self->send(SIGCONT);  // or a stopped process would never act on it
    self->record_.signalled = true;
    self->save_record(false);
  };
  if (policy().stop_scope == config::StopScope::main) return signal_main();
  // The tree is listed first, so that what a handler starts in order to clean up is not in it.
  tools_.sweeper.signal(record_.tag, record_.pid, policy().stop_signal, signal_main);
}

void Worker::kill() {
  drain_timer_.cancel();
  if (!running_) return tools_.sweeper.kill(record_.tag);
  note(logs::Level::warning, "kill", "has not stopped, and gets SIGKILL");
  send(SIGKILL);
  tools_.sweeper.signal(record_.tag, record_.pid, SIGKILL);
}

// Our own child's pid stays its own until we reap it.
void Worker::send(int signal) const {
  if (handle_) {
    os::signal_process(handle_, signal);
  } else if (running_ && record_.pid > 1) {
    ::kill(record_.pid, signal);
  }
}

std::optional<int> Worker::foreign_status() const {
  return handle_ ? os::foreign_exit_status(handle_, record_.pid) : std::nullopt;
}

void Worker::ended(bool reaped) {
  reaped_ = reaped;
  if (std::exchange(running_, false) && lease_ && !lease_->waiting()) {
    os::read_notifications(notify_.get(), record_.pid, record_.uid,
                           [this](const os::Notification& each) { hear(each); });
  }
  handle_watch_.reset();
  handle_.reset();
  cancel_checks();
  drain_timer_.cancel();
  if (record_.peer) peers_.set_pid(*record_.peer, 0);
}

void Worker::sweep(std::function<void()> gone) {
  // Both parts hold this, and the last to finish reports.
  const auto finish = std::make_shared<std::pair<int, std::function<void()>>>(2, std::move(gone));
  const auto part_done = [finish] {
    if (--finish->first == 0) finish->second();
  };
  if (lease_) lease_->retire();  // a descendant must not take new connections on its way out
  if (has_daemonized()) {
    hint_ =
        "it seems to have gone into the background, and what a worker leaves behind is stopped; have it "
        "stay in the foreground";
    log_hint(hint_);
  }
  const auto* remains = std::get_if<core::Remains>(&state()->phase);
  const int signal = remains != nullptr && remains->deadline ? policy().stop_signal : SIGKILL;
  const Sweeper::Ending ending{.reaped = reaped_, .expected = remains != nullptr && remains->planned};
  tools_.sweeper.sweep(record_.tag, ending, signal, [this, part_done](size_t survivors) {
    if (survivors > 0)
      note(logs::Level::error, "kill", fmt::format("left {} processes that cannot be killed", survivors));
    part_done();
  });
  context().keeper.ask_last_lines(record_.id, [this, part_done](const std::vector<std::string>& lines) {
    const std::string hint = hint_.empty() ? diagnose(lines) : hint_;
    if (lease_ && !lease_->waiting() && own_exit() != nullptr && service().is_up()) log_hint(hint);
    service().last_words(record_.slot, record_.id, lines, hint);
    part_done();
  });
}

}  // namespace kume::daemon
