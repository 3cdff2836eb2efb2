#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/environment.h"
#include "config/units.h"
#include "daemon/worker.h"
#include "preloader/hints.h"
#include "probes/worker_view.h"

namespace kume::daemon {

using namespace std::chrono_literals;
using config::Ready;
using probes::Verdict;

constexpr Duration kExecProbeLook = 200ms;

void Worker::listen() {
  notify_watch_.emplace(context().loop, notify_.get(), EPOLLIN, [this](uint32_t) {
    os::read_notifications(notify_.get(), record_.pid, record_.uid,
                           [this](const os::Notification& each) { hear(each); });
  });
  if (channel_)
    channel_watch_.emplace(context().loop, channel_.get(), EPOLLIN, [this](uint32_t) { hear_channel(); });
}

void Worker::note_lent_sockets() {
  if (!lease_ || !lease_->progress().waiting) return;
  for (const config::Listen& listen : release_->spec.process.listen) {
    if (Socket* socket = tools_.sockets.find(listen.address)) socket->lent = true;
  }
}

void Worker::hear_library(const os::Notification& notification) {
  lease_->answer(notification.text, notification.fds, offers());
  const preloader::Progress progress = lease_->progress();
  note_lent_sockets();
  // Some programs carry on without a port that they could not bind, as Node does without its inspector.
  const Worker* old = progress.taken_port != reported_port_ ? predecessor() : nullptr;
  reported_port_ = progress.taken_port;
  if (old != nullptr &&
      probes::WorkerView(old->record().pid, old->processes()).listening_ports().contains(progress.taken_port))
    note(logs::Level::warning, logs::EventKind::port,
         preloader::explain_port_of_predecessor(progress.taken_port));
  if (release_->spec.process.ready == Ready::automatic) check_readiness();
}

void Worker::hear(const os::Notification& notification) {
  if (lease_ && notification.text.starts_with("KUME_")) return hear_library(notification);
  if (const auto more = whole_number(notification.after("EXTEND_TIMEOUT_USEC=").value_or(""))) {
    constexpr std::chrono::microseconds kLongest = 24h * 365;
    service().extend_deadline(
        record_.slot, record_.id,
        Clock::now() + std::chrono::microseconds(std::min<uint64_t>(*more, kLongest.count())));
  }
  if (notification.says("READY=1") && release_->spec.process.ready != Ready::node_ipc) say_ready();
  if (notification.says("WATCHDOG=1") && watchdog_timer_.armed())
    watchdog_timer_.after(*release_->spec.process.watchdog);
  if (notification.says("WATCHDOG=trigger")) condemn("watchdog", "triggered its own watchdog");
}

// Node sends each message as a line of JSON. As with notifications, it is taken only once it is on record.
void Worker::hear_channel() {
  char buffer[16384];
  const ssize_t size = ::recv(channel_.get(), buffer, sizeof buffer, MSG_PEEK);
  if (size == 0 || (size < 0 && errno != EAGAIN)) channel_watch_.reset();
  if (size <= 0) return;
  constexpr std::string_view kReady = "\n\"ready\"\n";
  if (!record_.said_ready) {
    channel_text_.append(buffer, size);
    if (channel_text_.find(kReady) != std::string::npos) say_ready();
    channel_text_ =
        channel_text_.substr(channel_text_.size() - std::min(channel_text_.size(), kReady.size()));
  }
  ::recv(channel_.get(), buffer, size, 0);
}

void Worker::say_ready() {
  if (std::exchange(record_.said_ready, true)) return;
  save_record(false);
  context().keeper.commit();
  if (release_->spec.process.ready != Ready::probe) check_readiness();
}

bool Worker::is_starting() const {
  const core::Worker* worker = state();
  return running_ && worker != nullptr && worker->is<core::Starting>() &&
         !context().cluster.find(record_.service)->policy().oneshot;
}

void Worker::watch() {
  const core::Worker* worker = state();
  if (!running_ || worker == nullptr) return;
  if (is_starting() && lease_ && !accept_check_ && !accepts_unseen_) {
    const AcceptCheck::Subject subject{*lease_, release_->spec.process.listen, record_.pid, record_.tag,
                                       settled_at()};
    accept_check_.emplace(context().loop, tools_.prober, tools_.sockets, subject, [this] {
      accepts_unseen_ = true;
      admit();  // no gate can hold it
      if (!probing_) check_readiness();
    });
  }
  if (is_starting() && !readiness_timer_.armed()) check_readiness();
  if (!worker->is<core::Ready>() && !(policy().oneshot && worker->is<core::Starting>())) return;
  admit();
  const auto& watchdog = release_->spec.process.watchdog;
  if (watchdog && !watchdog_timer_.armed()) watchdog_timer_.after(*watchdog);
  if (policy().health && !health_timer_.armed() && !probing_) health_timer_.after(policy().health->interval);
}

void Worker::admit() {
  accept_check_.reset();
  if (!lease_) return;
  const std::vector<int> held = lease_->private_fds();
  if (!held.empty())
    context().keeper.flush();  // they may be closed now, and must have left its queue by then
  if (lease_->admit(offers())) save_record(true);
}

// A process needs a moment to load the library, however short `min_uptime` is.
TimePoint Worker::settled_at() const {
  return state()->started + (lease_ ? std::max<Duration>(policy().min_uptime, 250ms) : policy().min_uptime);
}

// Whether connections wait on a shared listener that no worker serves.
bool Worker::has_unserved_queue() const {
  const auto is_serving = [](const core::Slot& slot) {
    return slot.incumbent && slot.incumbent->is<core::Ready>();
  };
  const auto has_queue = [this](const config::Listen& listen) {
    const Socket* socket = tools_.sockets.find(listen.address);
    return socket != nullptr && socket->listener.queued() > 0;
  };
  return std::ranges::none_of(context().cluster.find(record_.service)->slots(), is_serving) &&
         std::ranges::any_of(release_->spec.process.listen, has_queue);
}

bool Worker::is_kept_from_queue() const {
  return lease_ && lease_->gated() && lease_->progress().waiting && has_unserved_queue();
}

// A probe's program may lack the library, and so have connected to the shared listener.
void Worker::check_exec_probe() {
  if (!probing_ || !probe_errand_ || !is_starting()) return;
  exec_probe_timer_.after(kExecProbeLook);
  const auto pids = is_kept_from_queue() ? tools_.census.descendants(context().pid_table.tag(*probe_errand_))
                                         : std::vector<pid_t>();
  if (pids.empty()) return;
  const auto called = probes::WorkerView(pids[0], pids).called_ports();
  const auto is_called = [&](const config::Listen& listen) { return called.contains(listen.address.port); };
  if (std::ranges::any_of(release_->spec.process.listen, is_called)) admit_for_probe();
}

// For a probe that reaches the shared listener by a way that can't be redirected, and would wait there for
// ever.
void Worker::admit_for_probe() {
  note(logs::Level::warning, logs::EventKind::hint,
       "takes connections before it is ready, since its probe seems to wait on the shared listener; give "
       "`ready` an `http` path to avoid that");
  admit();
}

void Worker::check_readiness() {
  if (!is_starting()) return;
  const auto accept = [this] {
    readiness_timer_.cancel();
    last_probe_failure_.clear();
    service().ready(record_.slot, record_.id, Clock::now());
    watch();
  };
  const config::Process& process = release_->spec.process;
  if (process.ready == Ready::probe) {
    // Soon at first, since most programs are up long before a second try would be due.
    probe(*process.ready_probe, [this, accept](const Verdict& verdict) {
      if (verdict.kind == Verdict::Kind::passed && is_starting()) return accept();
      if (!is_starting()) return;
      // A port that is not the worker's may be a proxy's, in front of it.
      if (verdict.hung_at != 0 && is_kept_from_queue() &&
          !probes::WorkerView(record_.pid, processes()).listening_ports().contains(verdict.hung_at)) {
        admit_for_probe();
      }
      const Duration patience =
          std::max<Duration>((Clock::now() - state()->started) / 4, std::chrono::milliseconds(20));
      readiness_timer_.after(std::min(patience, release_->spec.process.ready_probe->interval));
    });
    return;
  }
  if (process.ready != Ready::automatic) {
    if (record_.said_ready) accept();
    return;
  }

  if (accepts_unseen_ || (lease_ && lease_->progress().waiting)) return accept();
  const TimePoint settled = settled_at();
  if (!record_.said_ready && Clock::now() < settled) return readiness_timer_.at(settled);
  if (!lease_ || !lease_->loaded(processes())) return accept();
  if (Clock::now() - state()->started > std::chrono::seconds(10) &&
      tools_.hinted[record_.service] != record_.generation)
    log_hint(diagnose({}));
  // All look at once, to share one scan of /proc.
  readiness_timer_.at(std::chrono::floor<std::chrono::seconds>(Clock::now()) + std::chrono::seconds(1));
}

void Worker::check_health() {
  const core::Worker* worker = state();
  if (!policy().health || worker == nullptr || !worker->is<core::Ready>() || worker->condemned) return;
  probe(*policy().health, [this](const Verdict& verdict) {
    if (!policy().health) return;
    if (verdict.kind == Verdict::Kind::passed) probe_failures_ = 0;
    if (verdict.kind == Verdict::Kind::failed && ++probe_failures_ >= policy().health->failures) {
      condemn("health",
              fmt::format("failed its health probe {}: {}",
                          probe_failures_ == 1 ? "once" : fmt::format("{} times in a row", probe_failures_),
                          verdict.reason));
    }
    health_timer_.after(policy().health->interval);
  });
}

void Worker::check_memory() {
  if (!running_ || !policy().max_memory) return;
  std::vector<pid_t> tree = processes();
  std::erase_if(tree, [this](pid_t pid) {
    struct stat owner{};
    return ::stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0 ||
           !os::acts_for(pid, owner.st_uid, record_.pid, record_.uid);
  });
  uint64_t used = 0;
  for (const pid_t pid : tree) used += os::process_info(pid).value_or(os::ProcessInfo{}).rss_bytes;
  // Forked processes share pages, which the dearer measure counts once.
  if (used > *policy().max_memory && tree.size() > 1) {
    used = 0;
    for (const pid_t pid : tree) used += os::proportional_memory(pid);
  }
  if (used <= *policy().max_memory) return;
  condemn("memory", fmt::format("uses {} of memory, above its max_memory of {}", config::size_text(used),
                                config::size_text(*policy().max_memory)));
}

void Worker::miss_watchdog() {
  // If it was we who were held up, its message is waiting.
  bool fed = false;
  os::read_notifications(notify_.get(), record_.pid, record_.uid, [&](const os::Notification& each) {
    fed = fed || each.says("WATCHDOG=1");
    hear(each);
  });
  const Duration allowed = *release_->spec.process.watchdog;
  if (fed) return watchdog_timer_.after(allowed);
  condemn("watchdog", "did not feed its watchdog for " + config::duration_text(allowed));
}

void Worker::condemn(const std::string& cause, const std::string& detail) {
  service().condemn(record_.slot, record_.id, cause, detail, Clock::now());
}

// One at a time. `done` is not called if the worker ends first.
void Worker::probe(const config::Probe& probe, const std::function<void(const Verdict&)>& done) {
  if (std::exchange(probing_, true)) return;
  const auto finish = [weak = weak_from_this(), done](const Verdict& verdict) {
    const auto self = weak.lock();
    if (!self || !self->running_ || !(self->is_starting() || self->state()->is<core::Ready>())) return;
    self->probing_ = false;
    if (verdict.kind != Verdict::Kind::passed) self->last_probe_failure_ = verdict.reason;
    done(verdict);
  };
  const auto started = start_probe(probe, finish);
  if (started) return;
  // The error may quote the command, so it goes only into the hint, which needs the token.
  finish({Verdict::Kind::failed, "it could not be started"});
  last_probe_failure_ = started.error().message;
}

Result<> Worker::start_probe(const config::Probe& probe, const std::function<void(const Verdict&)>& done) {
  const Invocation invocation(*release_, context().surroundings, record_.slot, record_.peer);
  if (probe.kind == config::Probe::Kind::exec) {
    config::Environment environment = KUME_TRY(invocation.environment());
    environment["KUME_PID"] = std::to_string(record_.pid);
    if (lease_ && lease_->gated()) {
      KUME_TRY(lend(environment));  // so that its connections go to this worker
      exec_probe_timer_.after(kExecProbeLook);
    }
    auto request = KUME_TRY(invocation.request(probe.command, std::move(environment)));
    const auto judge = [done](const std::optional<std::string>& failure) {
      done(failure ? Verdict{Verdict::Kind::failed, "its command " + *failure}
                   : Verdict{Verdict::Kind::passed});
    };
    probe_errand_ = KUME_TRY(tools_.errands.run(std::move(request), probe.timeout, judge));
    return {};
  }

  probes::Request request{.probe = probe, .tag = record_.tag, .pid = record_.pid};
  request.probe.target = KUME_TRY(config::expand(probe.target, invocation.variables()));
  for (auto& [name, value] : request.probe.headers)
    value = KUME_TRY(config::expand(value, invocation.variables()));
  for (const config::Listen& listen : release_->spec.process.listen) {
    if (lease_) request.private_listeners.push_back(lease_->private_address(request.listeners.size()));
    request.listeners.push_back(listen.address);
  }
  const auto& slots = context().cluster.find(record_.service)->slots();
  request.alone =
      slots.size() == 1 && slots[0].leaving.empty() && !(slots[0].incumbent && slots[0].successor);
  tools_.prober.run(std::move(request), done);
  return {};
}

}  // namespace kume::daemon
