#include "daemon/sweeper.h"

#include <algorithm>
#include <csignal>

namespace kume::daemon {

using namespace std::chrono_literals;

Sweeper::Sweeper(EventLoop& loop, std::function<bool(pid_t)> is_known)
    : loop_(loop),
      is_known_(std::move(is_known)),
      soon_(loop, [this] { scan(); }),
      later_(loop, [this] { scan(); }) {}

void Sweeper::signal(os::Tag tag, int signal, std::function<void()> listed) {
  Job& job = jobs_[tag];
  if (job.signal != signal && job.signal != SIGKILL) {
    job.signal = signal;
    job.signalled.clear();
    job.first_round = true;
  }
  if (listed) job.listed = std::move(listed);
  if (!soon_.armed()) soon_.after(3ms);
}

void Sweeper::sweep(os::Tag tag, int signal, std::function<void(size_t)> done) {
  this->signal(tag, signal);
  jobs_[tag].done = std::move(done);
}

void Sweeper::scan() {
  auto found = os::tagged_processes(is_known_, [this](os::Tag tag) { return jobs_.contains(tag); });
  std::vector<std::pair<std::function<void(size_t)>, size_t>> finished;
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    auto& [tag, job] = *entry;
    const std::vector<pid_t>& left = found[tag];
    if (job.listed) std::exchange(job.listed, {})();
    send(tag, job, left);
    if (job.done && job.signal == SIGKILL && !job.give_up) job.give_up = Clock::now() + 5s;
    if (job.done && (left.empty() || (job.give_up && Clock::now() > *job.give_up))) {
      finished.emplace_back(std::move(job.done), left.size());
      entry = jobs_.erase(entry);
      continue;
    }
    if (job.done) await(job, left.front());
    ++entry;
  }
  for (const auto& [done, survivors] : finished) done(survivors);
}

void Sweeper::send(os::Tag tag, Job& job, const std::vector<pid_t>& left) {
  const bool all = std::exchange(job.first_round, false) || job.signal == SIGKILL;
  if (!all && !job.done) return;
  for (const pid_t pid : left) {
    if (job.signalled.contains(pid)) continue;
    // What a process has started since its signal is its way of stopping cleanly.
    if (!all && std::ranges::count(left, os::process_info(pid).value_or(os::ProcessInfo{}).parent) > 0)
      continue;
    job.signalled.insert(pid);
    if (os::signal_tagged(pid, tag, job.signal)) os::signal_tagged(pid, tag, SIGCONT);
  }
}

void Sweeper::await(Job& job, pid_t pid) {
  job.watch.reset();
  job.awaited = os::open_process(pid);
  if (job.awaited) {
    job.watch.emplace(loop_, job.awaited.get(), EPOLLIN | EPOLLONESHOT, [this](uint32_t) {
      if (!soon_.armed()) soon_.after(3ms);
    });
  }
  // For one that had ended already, or that cannot be killed.
  if (!job.awaited || job.give_up) later_.after(job.awaited ? 200ms : 10ms);
}

}  // namespace kume::daemon
