#include "daemon/worker.h"

#include <csignal>

#include "config/units.h"
#include "daemon/loss_report.h"
#include "preloader/hints.h"
#include "probes/worker_view.h"

namespace kume::daemon {

using namespace std::chrono_literals;

Worker::Worker(WorkerTools& tools, PeerTable& peers, std::shared_ptr<const Release> release,
               keeper::Process record)
    : tools_(tools),
      peers_(peers),
      release_(std::move(release)),
      record_(std::move(record)),
      readiness_timer_(context().loop, [this] { check_readiness(); }),
      exec_probe_timer_(context().loop, [this] { check_exec_probe(); }),
      health_timer_(context().loop, [this] { check_health(); }),
      watchdog_timer_(context().loop, [this] { miss_watchdog(); }),
      drain_timer_(context().loop, [this] { poll_drain(); }) {}

void Worker::forget() {
  context().keeper.erase(keeper::process_key(record_.id));
  ::unlink(context().surroundings.runtime_dir.notify_socket(record_.id).c_str());
  if (entry_ != nullptr) context().pid_table.release(entry_);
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

std::set<uint64_t> Worker::held_sockets() const {
  const auto held = probes::WorkerView(record_.pid, processes()).sockets();
  return held ? *held : std::set<uint64_t>();
}

// The worker that this one is to replace, while that still runs.
const Worker* Worker::predecessor() const {
  const Worker* found = nullptr;
  core::for_each_worker(context().cluster.find(record_.service)->slots()[record_.slot],
                        [&](const core::Worker& other) {
                          if (other.id < record_.id && !other.is<core::Remains>())
                            found = tools_.find(other.id);
                        });
  return found;
}

std::string Worker::diagnose(const std::vector<std::string>& last_lines) const {
  const std::vector<pid_t> tree = processes();
  std::string hint = preloader::hint_from(
      {.progress = lease_ && !accepts_unseen_ ? std::optional(lease_->progress()) : std::nullopt,
       .listen = release_->spec.process.listen,
       .processes = tree,
       .program = release_->location.file,
       .last_lines = last_lines,
       .overlapped = overlapped_});
  if (hint.empty() && !last_probe_failure_.empty()) hint = "its last probe: " + last_probe_failure_;
  return hint;
}

void Worker::note(logs::Level level, logs::EventKind kind, const std::string& message) const {
  context().journal.write(level, kind, record_.service,
                          fmt::format("worker {} (pid {}) {}", record_.slot, record_.pid, message),
                          record_.slot, record_.pid);
}

// Once for a generation, as its workers all have the same trouble.
void Worker::log_hint(const std::string& hint) {
  if (hint.empty() || std::exchange(tools_.hinted[record_.service], record_.generation) == record_.generation)
    return;
  note(logs::Level::warning, logs::EventKind::hint, "has not got ready: " + hint);
}

void Worker::cancel_checks() {
  for (Timer* timer : {&readiness_timer_, &exec_probe_timer_, &health_timer_, &watchdog_timer_})
    timer->cancel();
  accept_check_.reset();
  if (probe_errand_) tools_.errands.cancel(*probe_errand_);
}

// The slot's record of how this worker ended or was given up on, unless a later one has replaced it.
const core::Exit* Worker::own_exit() const {
  const auto& last = context().cluster.find(record_.service)->slots()[record_.slot].last_exit;
  return last && last->worker == record_.id ? &*last : nullptr;
}

// Scanning /proc is slow, so the cheap signs of daemonizing are checked first.
void Worker::check_daemonized(core::Exit& exit) {
  const core::Worker* worker = state();
  const bool unasked = worker != nullptr && (worker->is<core::Starting>() || worker->is<core::Ready>());
  if (unasked && exit.kind == core::Exit::Kind::code && exit.value == 0 &&
      policy().restart == config::Restart::always && !policy().oneshot &&
      exit.at - worker->started < policy().min_uptime && !tools_.census.descendants(record_.tag).empty()) {
    exit.hint = hint_ =
        "it seems to have gone into the background, and what a worker leaves behind is stopped; have it "
        "stay in the foreground";
    log_hint(hint_);
  }
}

void Worker::drain() {
  cancel_checks();
  // Why it never got ready is best seen while it still runs.
  if (own_exit() != nullptr && own_exit()->kind == core::Exit::Kind::timeout) hint_ = diagnose({});
  if (!lease_) return poll_drain();
  // Where the replacement must wait for this one to end, new clients would queue for as long as an idle
  // connection lasts. So it serves them until those have gone, and then drains.
  const bool holds_up_clients = !policy().overlap && service().is_up() && service().wanted() == 1 &&
                                record_.slot == 0 && own_exit() == nullptr && !lease_->gated() &&
                                state()->drain_timeout > 0s;
  if (!holds_up_clients || !lease_->wind_down()) return retire(false);
  winding_down_until_ = Clock::now() + state()->drain_timeout;
  service().set_drain_deadline(record_.slot, record_.id, *winding_down_until_ + state()->drain_timeout);
  drain_timer_.after(0ms);
}

void Worker::retire(bool overdue) {
  lease_->retire(overdue);
  retired_at_ = Clock::now();
  if (std::exchange(winding_down_until_, std::nullopt))
    service().set_drain_deadline(record_.slot, record_.id, Clock::now() + state()->drain_timeout);
  drain_timer_.after(0ms);  // when those that retire with it have, so that one list of sockets serves all
}

void Worker::poll_drain() {
  if (winding_down_until_) {
    const bool overdue = Clock::now() >= *winding_down_until_;
    return !overdue && service().is_up() && lease_->is_winding_down() ? drain_timer_.after(20ms)
                                                                      : retire(overdue);
  }
  if (running_ && lease_ && !lease_->has_drained(policy().drain_grace, [this] { return held_sockets(); }))
    return drain_timer_.after(5ms);
  service().drained(record_.slot, record_.id, Clock::now());
}

void Worker::report_losses() {
  const preloader::Losses losses = lease_->losses(succeeded_);
  const std::string text = describe(losses);
  if (text.empty()) return;
  service().count_losses(losses.requests + losses.streams, losses.requests);
  note(logs::Level::warning, logs::EventKind::cut, text);
}

void Worker::signal_stop() {
  drain_timer_.cancel();
  if (!running_ || record_.signalled) return;
  if (const Duration waited = Clock::now() - retired_at_.value_or(Clock::now());
      waited > 5s && service().is_up() && !policy().overlap && has_unserved_queue()) {
    note(logs::Level::warning, logs::EventKind::queued,
         fmt::format("kept new clients waiting for up to {} while its connections ended; lower "
                     "`drain_timeout`, or set `overlap: true` if two can run at once",
                     config::duration_text(waited)));
  }
  if (lease_) lease_->note_signal([this] { return held_sockets(); });
  const auto signal_main = [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->send(self->policy().stop_signal);
    self->send(SIGCONT);  // or a stopped process would never act on it
    self->record_.signalled = true;
    self->save_record(false);
  };
  tools_.sweeper.stop(record_.tag, record_.pid,
                      {policy().stop_signal, policy().stop_scope, policy().stop_timeout / 2, signal_main});
}

void Worker::kill() {
  drain_timer_.cancel();
  std::vector<pid_t> doomed = running_ ? processes() : tools_.census.descendants(record_.tag);
  if (!doomed.empty()) {
    const bool timed_out = record_.signalled || !running_;
    service().count_losses(0, 1);
    note(logs::Level::warning, logs::EventKind::killed,
         fmt::format("{}, so SIGKILL went to {}",
                     !timed_out ? "had to end at once"
                     : running_ ? "had not stopped in time (stop_timeout)"
                                : "left processes that had not stopped in time (stop_timeout)",
                     name_processes(doomed)));
  }
  if (!running_) return tools_.sweeper.kill(record_.tag);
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

void Worker::ended(bool reaped, bool succeeded) {
  reaped_ = reaped;
  succeeded_ = succeeded;
  if (std::exchange(running_, false) && lease_ && !lease_->progress().waiting) {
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
  const auto* remains = std::get_if<core::Remains>(&state()->phase);
  const bool planned = remains != nullptr && remains->planned;
  const auto finish = std::make_shared<std::pair<int, std::function<void()>>>(2, std::move(gone));
  const auto part_done = [this, finish, planned] {
    if (--finish->first > 0) return;
    if (lease_ && planned) report_losses();
    finish->second();
  };
  if (lease_) lease_->retire();  // a descendant must not take new connections on its way out
  const int signal = remains != nullptr && remains->deadline ? policy().stop_signal : SIGKILL;
  const Sweeper::Ending ending{.reaped = reaped_, .expected = planned};
  tools_.sweeper.sweep(record_.tag, ending, signal, [this, part_done](size_t survivors) {
    if (survivors > 0)
      note(logs::Level::error, logs::EventKind::killed,
           fmt::format("left {} processes that cannot be killed", survivors));
    part_done();
  });
  context().keeper.ask_last_lines(record_.id, [this, part_done](const std::vector<std::string>& lines) {
    const std::string hint = hint_.empty() && own_exit() != nullptr ? diagnose(lines) : hint_;
    if (lease_ && !lease_->progress().waiting && own_exit() != nullptr && service().is_up()) log_hint(hint);
    service().last_words(record_.slot, record_.id, lines, hint);
    part_done();
  });
}

}  // namespace kume::daemon
