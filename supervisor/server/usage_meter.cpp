#include "server/usage_meter.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "common/fd.h"
#include "common/peer_table.h"
#include "os/cgroup.h"
#include "os/children.h"
#include "os/process_tree.h"

namespace kume::server {
namespace {

// The kernel counts CPU time in hundredths of a second, so a shorter span would be mostly rounding.
constexpr std::chrono::milliseconds kShortestSpan{750};
constexpr std::chrono::milliseconds kBlockedAfter{200};
constexpr size_t kFewWorkers = 4;

using Trees = std::map<os::Tag, std::vector<pid_t>>;

// The table is not trusted: a worker can write anything to it, or replace the file.
std::vector<PeerEntry> read_peers(const api::ServiceStatus& service) {
  int last = -1;
  for (const api::WorkerStatus& worker : service.workers) last = std::max(last, worker.peer.value_or(-1));
  if (last < 0) return {};
  const Fd table(::open(service.peer_table.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::vector<PeerEntry> entries(last + 1);
  const ssize_t got =
      ::pread(table.get(), entries.data(), entries.size() * sizeof(PeerEntry), peer_offset(0));
  entries.resize(std::max<ssize_t>(got, 0) / sizeof(PeerEntry));
  return entries;
}

std::optional<api::Figures> figures_of(const api::WorkerStatus& worker, const std::vector<PeerEntry>& peers,
                                       TimePoint now) {
  if (!worker.peer || static_cast<size_t>(*worker.peer) >= peers.size()) return std::nullopt;
  const PeerEntry& entry = peers[*worker.peer];
  if ((entry.flags & kPeerReporting) == 0) return std::nullopt;
  const auto now_ns = static_cast<uint64_t>(std::chrono::nanoseconds(now.time_since_epoch()).count());
  const bool busy = entry.busy_since_ns != 0 && entry.busy_since_ns < now_ns;
  return api::Figures{.requests = entry.requests,
                      .connections = entry.connections,
                      .pool_queue = entry.pool_queue,
                      .loop_lag = std::chrono::microseconds(entry.loop_lag_us),
                      .busy = std::chrono::nanoseconds(busy ? now_ns - entry.busy_since_ns : 0)};
}

// For a few workers, following the lists of children is quicker than looking at every process of the machine.
// Their orphans come to us, so it finds them all; unless a worker was adopted, and then this gives nothing.
std::optional<Trees> trees_below_us(const std::unordered_set<pid_t>& workers,
                                    const std::unordered_set<os::Tag>& tags, std::optional<pid_t> keeper) {
  if (workers.size() > kFewWorkers) return std::nullopt;
  std::optional<std::vector<pid_t>> pending = os::children_of(::getpid());
  const auto is_child = [&](pid_t pid) { return std::ranges::count(*pending, pid) > 0; };
  if (!pending || !std::ranges::all_of(workers, is_child)) return std::nullopt;
  Trees trees;
  while (!pending->empty()) {
    const pid_t pid = pending->back();
    pending->pop_back();
    const std::optional<os::Tag> tag = os::tag_of(pid);
    if (pid == keeper || (tag && !tags.contains(*tag))) continue;
    if (tag) trees[*tag].push_back(pid);
    if (const auto children = os::children_of(pid))
      pending->insert(pending->end(), children->begin(), children->end());
  }
  return trees;
}

// The workers' descendants, by tag. Other processes are skipped early, as reading their details is slow.
Trees descendants(const api::Status& snapshot) {
  std::unordered_set<pid_t> workers;
  std::unordered_set<os::Tag> tags;
  for (const api::ServiceStatus& service : snapshot.services) {
    for (const api::WorkerStatus& worker : service.workers) {
      if (!worker.pid) continue;
      workers.insert(*worker.pid);
      tags.insert(worker.tag);
    }
  }
  if (auto trees = trees_below_us(workers, tags, snapshot.supervisor.keeper_pid)) return *std::move(trees);
  return os::tagged_processes(
      [&](pid_t pid) { return workers.contains(pid) || !tags.contains(os::tag_of(pid).value_or(0)); });
}

}  // namespace

void UsageMeter::measure(api::Status& status) {
  const std::lock_guard lock(mutex_);
  std::optional<Trees> trees;
  std::unordered_set<std::string_view> names;
  for (api::ServiceStatus& service : status.services) {
    names.insert(service.name);
    ServiceTotals& totals = services_[service.name];
    auto previous = std::exchange(totals.workers, {});
    const TimePoint now =
        Clock::now();  // before the read, so that a delay of ours makes no worker look blocked
    const std::vector<PeerEntry> peers = read_peers(service);
    for (api::WorkerStatus& worker : service.workers) {
      if (!worker.pid) continue;
      totals.workers.insert(previous.extract(worker.tag));
      WorkerSample& last = totals.workers[worker.tag];
      if (!last.sampled || now - *last.sampled >= kShortestSpan) {
        if (!trees) trees = descendants(status);
        sample(worker, (*trees)[worker.tag], last, totals);
      }
      worker.cpu_percent = last.cpu_percent;
      worker.rss_bytes = last.rss_bytes;
      worker.resources = last.resources;
      worker.figures = figures_of(worker, peers, now);
      worker.blocked = worker.figures && worker.figures->busy >= kBlockedAfter;
      const uint64_t before = std::exchange(last.requests, worker.figures ? worker.figures->requests : 0);
      totals.requests += std::max(last.requests, before) - before;
    }
    service.total_cpu = totals.cpu;
    service.total_throttled = totals.throttled;
    service.total_tasks_refused = totals.tasks_refused;
    service.total_requests = totals.requests;
  }
  if (status.whole) std::erase_if(services_, [&](const auto& entry) { return !names.contains(entry.first); });
}

void UsageMeter::sample(const api::WorkerStatus& worker, const std::vector<int>& tree, WorkerSample& last,
                        ServiceTotals& totals) {
  std::map<int, Duration> cpu{{*worker.pid, {}}};
  for (const int pid : tree) cpu[pid] = {};
  Duration used{};
  last.rss_bytes = 0;
  for (auto& [pid, time] : cpu) {
    const auto process = os::process_info(pid);
    if (!process) continue;
    time = process->cpu;
    used += std::max(time - last.cpu[pid], Duration{});
    last.rss_bytes += process->rss_bytes;
  }
  const TimePoint now = Clock::now();
  const Duration span = std::max<Duration>(last.sampled ? now - *last.sampled : worker.uptime, kShortestSpan);
  // A cgroup also counts the processes that came and went between two samples. It reads as 0 once it is gone.
  if (const auto usage = worker.cgroup.empty() ? os::CgroupUsage{} : os::cgroup_usage(worker.cgroup);
      usage.cpu > Duration{}) {
    used = usage.cpu - std::exchange(last.cgroup_cpu, usage.cpu);
    const api::ResourceUsage before = last.resources.value_or(api::ResourceUsage{});
    const api::Milliseconds throttled = std::max<api::Milliseconds>(usage.throttled - before.throttled, {});
    totals.throttled += throttled;
    totals.tasks_refused += std::max(usage.tasks_refused, before.tasks_refused) - before.tasks_refused;
    last.resources = {usage.memory, usage.tasks, usage.tasks_refused, usage.throttled,
                      std::min(100.0, 100 * (throttled / span))};
  }
  last.cpu_percent = 100 * seconds(used) / seconds(span);
  last.sampled = now;
  last.cpu = std::move(cpu);
  totals.cpu += used;
}

}  // namespace kume::server
