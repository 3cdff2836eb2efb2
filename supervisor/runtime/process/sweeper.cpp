#include "runtime/process/sweeper.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "os/children.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto kMoment = 3ms;
// A sweep that has ended gets one more scan, for orphans that do not come to us: an adopted worker's, and
// those in a pid namespace that they have entered.
constexpr auto kAuditDelay = 1s;
// On average; a burst may have a second's worth at once.
constexpr auto kBetweenScans = 100ms;
// Among many processes a scan is slow, so they come less often: at most this share of the time.
constexpr int kScanShare = 25;  // one part in so many
// See StopSignal::Settings::patience; this is for a worker that ended unasked.
constexpr auto kCrashPatience = 1s;
// For more than these at once, a scan is as cheap.
constexpr size_t kMaxChecked = 16;
// These may come out of the few descriptors that are kept for commands.
constexpr size_t kMaxAwaited = 16;

}  // namespace

Sweeper::Sweeper(EventLoop& loop, std::function<bool(pid_t)> is_known)
    : loop_(loop),
      is_known_(std::move(is_known)),
      check_timer_(loop, [this] { check_children(); }),
      soon_(loop, [this] { scan(); }),
      later_(loop, [this] { scan(); }),
      audit_(loop, [this] { scan(); }),
      poll_(loop, [this] { scan(); }) {
  reserve_fds();
}

void Sweeper::stop(os::Tag tag, pid_t main, StopSignal::Settings settings) {
  Job& job = jobs_[tag];
  job.main = main;
  if (job.stop) return;
  const bool alone =
      settings.scope == config::StopScope::main && os::children_of(main) == std::vector<pid_t>();
  job.stop.emplace(tag, std::move(settings), Clock::now());
  if (alone) return send(tag, job, {});
  asked_.insert(tag);
  check_timer_.after(0s);
}

void Sweeper::signal(os::Tag tag, pid_t main, int signal) {
  jobs_[tag].killing |= signal == SIGKILL;
  stop(tag, main, {.signal = signal, .scope = config::StopScope::tree, .signal_main = [] {}});
  scan_soon();
}

void Sweeper::sweep(os::Tag tag, Ending ending, int signal, std::function<void(size_t)> done) {
  Job& job = jobs_[tag];
  job.main = 0;
  job.reaped = ending.reaped;
  job.killing |= signal == SIGKILL;
  if (!job.stop)
    job.stop.emplace(tag, StopSignal::Settings{.signal = signal, .patience = kCrashPatience}, Clock::now());
  job.done = std::move(done);
  asked_.insert(tag);
  if (ending.expected || !check_timer_.armed()) check_timer_.after(ending.expected ? 0ms : kMoment);
}

void Sweeper::kill(os::Tag tag) {
  const auto job = jobs_.find(tag);
  if (job == jobs_.end()) return;
  job->second.killing = true;
  scan_soon();
}

bool Sweeper::flush() {
  if (!unaudited_.empty()) audit_.after(0s);
  return unaudited_.empty() && jobs_.empty();
}

void Sweeper::check_children() {
  if (scan_limit_ < Clock::now() + 1s) return scan();
  if (soon_.armed() || !have_no_descendants(asked_)) return scan_soon();
  Found nothing;
  for (const os::Tag tag : std::exchange(asked_, {})) nothing[tag];
  advance(nothing);
}

// False if in doubt.
bool Sweeper::have_no_descendants(const std::set<os::Tag>& tags) const {
  if (tags.size() > kMaxChecked) return false;
  // The running ones first, since what they lose in the meantime comes to us.
  std::vector<pid_t> running;
  for (const os::Tag tag : tags) {
    const Job& job = jobs_.at(tag);
    if (job.stop && job.stop->has_seen_descendants()) return false;
    if (job.main == 0 ? !job.reaped : os::children_of(job.main) != std::vector<pid_t>()) return false;
    if (job.main != 0) running.push_back(job.main);
  }
  const auto children = os::children_of(::getpid());
  const auto is_child = [&](pid_t pid) { return std::ranges::count(*children, pid) > 0; };
  // An orphan that has lost its tag may have children that kept it.
  const auto is_unrelated = [&](pid_t pid) {
    if (is_known_(pid)) return true;
    const auto tag = os::tag_of(pid);
    return tag && !tags.contains(*tag);
  };
  return children && std::ranges::all_of(running, is_child) && std::ranges::all_of(*children, is_unrelated);
}

void Sweeper::scan_soon() {
  if (!soon_.armed()) soon_.after(kMoment);
}

void Sweeper::scan() {
  for (Timer* timer : {&check_timer_, &soon_, &later_, &audit_, &poll_}) timer->cancel();
  asked_.clear();
  const TimePoint now = Clock::now();
  spare_ = {};
  Found found = os::tagged_processes(
      is_known_, [this](os::Tag tag) { return jobs_.contains(tag) || unaudited_.contains(tag); });
  for (const os::Tag tag : std::exchange(unaudited_, {})) {
    if (!found.contains(tag)) continue;
    jobs_[tag].killing = true;
    jobs_[tag].done = [](size_t) {};
  }
  for (const auto& [tag, job] : jobs_) found[tag];
  // One that forks and ends during the scan hides its child from that, but not from its parent.
  for (const pid_t pid : os::children_of(::getpid()).value_or(std::vector<pid_t>())) {
    const auto entry = is_known_(pid) ? found.end() : found.find(os::tag_of(pid).value_or(0));
    if (entry != found.end() && entry->second.empty()) entry->second.push_back(pid);
  }
  scan_limit_ = std::clamp<TimePoint>(scan_limit_, now, now + 1s) +
                std::clamp<Duration>(kScanShare * (Clock::now() - now), kBetweenScans, 1s);
  advance(found);
}

// Moves on the job of each tag, given all its processes.
void Sweeper::advance(const Found& found) {
  std::vector<std::pair<std::function<void(size_t)>, size_t>> finished;
  for (const auto& [tag, left] : found) {
    Job& job = jobs_.at(tag);
    job.watch.reset();
    job.awaited.reset();
    send(tag, job, left);
    if (job.done && job.killing && !job.give_up) job.give_up = Clock::now() + 5s;
    if (job.done && (left.empty() || (job.give_up && Clock::now() > *job.give_up))) {
      finished.emplace_back(std::move(job.done), left.size());
      jobs_.erase(tag);
      if (left.empty()) unaudited_.insert(tag);
    }
  }
  if (!unaudited_.empty() && !audit_.armed()) audit_.after(kAuditDelay);
  reserve_fds();
  await(found);
  for (const auto& [done, survivors] : finished) done(survivors);
}

void Sweeper::send(os::Tag tag, Job& job, const std::vector<pid_t>& left) {
  if (job.killing) {
    for (const pid_t pid : left) os::signal_tagged(pid, tag, SIGKILL);
    return;
  }
  const TimePoint now = Clock::now();
  const std::optional<Duration> wait = job.stop ? job.stop->advance(job.main, left, now) : std::nullopt;
  if (!wait || (poll_.armed() && poll_at_ <= now + *wait)) return;
  poll_at_ = now + *wait;
  poll_.after(*wait);
}

// Sees to it that there is another scan when a sweep may be able to end.
void Sweeper::await(const Found& found) {
  size_t count = 0;
  for (const auto& [tag, left] : found) {
    const auto entry = jobs_.find(tag);
    if (entry == jobs_.end() || !entry->second.done) continue;
    Job& job = entry->second;
    if (++count <= kMaxAwaited) {
      job.awaited = os::open_process(left.front());
      if (!job.awaited && errno == ESRCH) scan_soon();
    }
    if (job.awaited)
      job.watch.emplace(loop_, job.awaited.get(), EPOLLIN | EPOLLONESHOT, [this](uint32_t) { scan_soon(); });
    // For one that has no handle, or that cannot be killed.
    if (!job.awaited || job.give_up) later_.after(200ms);
  }
}

void Sweeper::reserve_fds() {
  for (Fd& spare : spare_) {
    if (!spare) spare.reset(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  }
}

}  // namespace kume::runtime
