#include "control/meter.h"

#include <fcntl.h>

#include <algorithm>
#include <unordered_set>

#include "common/fd.h"
#include "common/peer_table.h"
#include "control/selection.h"
#include "os/process_tree.h"

namespace kume::control {
namespace {

// The kernel counts CPU time in hundredths of a second, so a shorter span would be mostly rounding.
constexpr std::chrono::milliseconds kShortestSpan{750};

// Workers can write anything there, or put something else in the file's place.
std::vector<PeerEntry> read_peers(const ServiceView& service) {
  int last = -1;
  for (const WorkerView& worker : service.workers) last = std::max(last, worker.peer.value_or(-1));
  if (last < 0) return {};
  const Fd table(::open(service.peer_table.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::vector<PeerEntry> entries(last + 1);
  const ssize_t got =
      ::pread(table.get(), entries.data(), entries.size() * sizeof(PeerEntry), peer_offset(0));
  entries.resize(std::max<ssize_t>(got, 0) / sizeof(PeerEntry));
  return entries;
}

std::optional<Figures> figures_of(const WorkerView& worker, const std::vector<PeerEntry>& peers,
                                  TimePoint now) {
  if (!worker.peer || static_cast<size_t>(*worker.peer) >= peers.size()) return std::nullopt;
  const PeerEntry& entry = peers[*worker.peer];
  if ((entry.flags & kPeerReporting) == 0) return std::nullopt;
  const auto now_ns = static_cast<uint64_t>(std::chrono::nanoseconds(now.time_since_epoch()).count());
  const bool busy = entry.busy_since_ns != 0 && entry.busy_since_ns < now_ns;
  return Figures{.requests = entry.requests,
                 .connections = entry.connections,
                 .pool_queue = entry.pool_queue,
                 .loop_lag = std::chrono::microseconds(entry.loop_lag_us),
                 .busy = std::chrono::nanoseconds(busy ? now_ns - entry.busy_since_ns : 0)};
}

// By tag, without the workers themselves. Other clusters' processes are passed over before the dear part.
std::map<os::Tag, std::vector<pid_t>> descendants(const Snapshot& snapshot) {
  std::unordered_set<pid_t> workers;
  std::unordered_set<os::Tag> tags;
  for (const ServiceView& service : snapshot.services) {
    for (const WorkerView& worker : service.workers) {
      if (!worker.pid) continue;
      workers.insert(*worker.pid);
      tags.insert(worker.tag);
    }
  }
  return os::tagged_processes(
      [&](pid_t pid) { return workers.contains(pid) || !tags.contains(os::tag_of(pid).value_or(0)); });
}

uint64_t requests(const Reading& reading) { return reading.figures ? reading.figures->requests : 0; }

}  // namespace

const Reading& Readings::of(const WorkerView& worker) const {
  static constexpr Reading kNothing;
  const auto found = workers.find(worker.tag);
  return worker.pid && found != workers.end() ? found->second : kNothing;
}

Readings Meter::read(const Snapshot& snapshot, const std::vector<std::string>& globs) {
  const std::lock_guard lock(mutex_);
  Readings readings;
  std::optional<std::map<os::Tag, std::vector<pid_t>>> trees;
  for (const ServiceView& service : snapshot.services) {
    if (!chosen(globs, service.name)) continue;
    auto& [totals, histories] = services_[service.name];
    const TimePoint now = Clock::now();  // first, so that a pause of ours makes nobody look blocked
    const std::vector<PeerEntry> peers = read_peers(service);
    for (const WorkerView& worker : service.workers) {
      if (!worker.pid) continue;
      History& history = histories[worker.tag];
      if (!history.sampled || now - *history.sampled >= kShortestSpan) {
        if (!trees) trees = descendants(snapshot);
        sample(worker, (*trees)[worker.tag], history, totals);
      }
      const uint64_t before = requests(history.reading);
      history.reading.figures = figures_of(worker, peers, now);
      totals.requests += std::max(requests(history.reading), before) - before;
      readings.workers[worker.tag] = history.reading;
    }
    std::erase_if(histories, [&](const auto& entry) { return !readings.workers.contains(entry.first); });
    readings.services[service.name] = totals;
  }
  if (globs.empty())
    std::erase_if(services_, [&](const auto& entry) { return !readings.services.contains(entry.first); });
  return readings;
}

void Meter::sample(const WorkerView& worker, const std::vector<int>& tree, History& history, Totals& totals) {
  std::map<int, Duration> cpu{{*worker.pid, {}}};
  for (const int pid : tree) cpu[pid] = {};
  Duration used{};
  history.reading.rss_bytes = 0;
  for (auto& [pid, time] : cpu) {
    const auto process = os::process_info(pid);
    if (!process) continue;
    time = process->cpu;
    used += std::max(time - history.cpu[pid], Duration{});
    history.reading.rss_bytes += process->rss_bytes;
  }
  const TimePoint now = Clock::now();
  const Duration span = history.sampled ? now - *history.sampled : worker.uptime;
  history.reading.cpu_percent = 100 * seconds(used) / seconds(std::max<Duration>(span, kShortestSpan));
  history.sampled = now;
  history.cpu = std::move(cpu);
  totals.cpu += used;
}

}  // namespace kume::control
