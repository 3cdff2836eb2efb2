#include "core/readiness.h"

#include <algorithm>

#include "core/worker_phases.h"

namespace kume::core {

using namespace std::chrono_literals;

constexpr Duration kLibraryLoadTime = 250ms;  // however short `min_uptime` is
constexpr Duration kShortestProbePause = 20ms;
constexpr Duration kHintAfter = 10s;
constexpr Duration kLongestHealthPause = 1s;

bool has_one_worker(const Service& service) {
  int count = 0;
  if (service.slot_count() == 1) for_each_worker(service.slots()[0], [&](const Worker&) { ++count; });
  return count == 1;
}

void Readiness::add(const WorkerRef& ref, bool observed, TimePoint now) {
  const Service& service = *services_.find(ref.service);
  const Worker& worker = *services_.find(ref);
  const bool needs_no_check = worker.is<Ready>() || (worker.is<Starting>() && service.policy().oneshot);
  if (needs_no_check && observed) emit(ref, action::Admit{});
  if (needs_no_check || !worker.is<Starting>()) return;
  const Duration uptime =
      std::max(service.spec_of(worker).policy.min_uptime, observed ? kLibraryLoadTime : 0s);
  Entry& entry = workers_[ref.id] = {ref, worker.started, worker.started + uptime, observed};
  if (observed) emit(ref, action::WatchAccepts{entry.settled});
  check(entry, now);
}

void Readiness::remove(WorkerId id) {
  workers_.erase(id);
  deadlines_.set(id, {});
}

Readiness::Entry* Readiness::find(WorkerId id) {
  const auto found = workers_.find(id);
  const Worker* worker = found != workers_.end() ? services_.find(found->second.worker) : nullptr;
  return worker != nullptr && worker->is<Starting>() ? &found->second : nullptr;
}

const config::Process& Readiness::process_of(const Entry& entry) const {
  return services_.find(entry.worker.service)->spec_of(*services_.find(entry.worker)).process;
}

void Readiness::check(Entry& entry, TimePoint now) {
  if (awaits_health(entry)) return probe_health(entry, now);
  const config::Process& process = process_of(entry);
  // The proxy must not be given a port before the worker has been seen to hold it.
  const bool needs_port = process.pass == config::Pass::proxy && !entry.accepting;
  switch (needs_port ? config::Ready::automatic : process.ready) {
    case config::Ready::notify:
    case config::Ready::node_ipc:
      if (entry.said_ready) accept(entry, now);
      return;
    case config::Ready::probe:
      if (std::exchange(entry.asking, true)) return;
      return emit(entry.worker, action::RunProbe{ProbePurpose::readiness, *process.ready_probe,
                                                 has_one_worker(*services_.find(entry.worker.service))});
    case config::Ready::automatic:
      if (entry.accepting) return accept(entry, now);
      if (!entry.said_ready && now < entry.settled) return deadlines_.set(entry.worker.id, entry.settled);
      if (!entry.observed) return accept(entry, now);
      if (!std::exchange(entry.asking, true)) emit(entry.worker, action::CheckLibrary{});
  }
}

std::optional<TimePoint> Readiness::awaits_health(const Entry& entry) const {
  return std::get<Starting>(services_.find(entry.worker)->phase).awaits_health;
}

void Readiness::probe_health(Entry& entry, TimePoint now) {
  const Service& service = *services_.find(entry.worker.service);
  const auto& health = service.spec_of(*services_.find(entry.worker)).policy.health;
  if (!health) return admit(entry, now);
  if (!std::exchange(entry.probing_health, true))
    emit(entry.worker, action::RunProbe{ProbePurpose::readiness, *health, has_one_worker(service)});
}

// A program that is warming up gets as long as any worker would have to fail. One that answers 500 does not.
void Readiness::on_health_probe_ended(Entry& entry, const event::ProbeEnded& result, TimePoint now) {
  using Verdict = event::ProbeEnded::Verdict;
  entry.probing_health = false;
  const auto& health =
      services_.find(entry.worker.service)->spec_of(*services_.find(entry.worker)).policy.health;
  if (!health || result.verdict == Verdict::passed) return admit(entry, now);
  const Duration waited = now - *awaits_health(entry);
  const bool failed = result.verdict == Verdict::failed;
  entry.health_failures += failed ? 1 : 0;
  entry.server_errors = result.status == 500 ? entry.server_errors + 1 : 0;
  if (entry.server_errors < health->failures && waited < health->interval * health->failures) {
    const Duration pause =
        result.status == 500 ? kLongestHealthPause : std::max(waited / 4, kShortestProbePause);
    return deadlines_.set(entry.worker.id, now + std::min({pause, kLongestHealthPause, health->interval}));
  }
  if (!failed) return admit(entry, now);
  mark_unhealthy(services_.edit(entry.worker.service), entry.worker.slot, entry.worker.id,
                 ending::FailedProbe{entry.health_failures, result.reason}, now);
}

void Readiness::accept(Entry& entry, TimePoint now) {
  const WorkerRef& ref = entry.worker;
  if (!must_pass_health(*services_.find(ref.service), ref.slot, *services_.find(ref)))
    return admit(entry, now);
  auto& since =
      std::get<Starting>(services_.edit(ref.service).edit_worker(ref.slot, ref.id).phase).awaits_health;
  since = since.value_or(now);
  probe_health(entry, now);
}

void Readiness::admit(const Entry& entry, TimePoint now) {
  const WorkerRef worker = entry.worker;
  if (entry.observed) emit(worker, action::Admit{});
  remove(worker.id);
  mark_ready(services_.edit(worker.service), worker.slot, worker.id, now);
  health_.refresh(worker.id, now);
}

void Readiness::on_said_ready(WorkerId id, TimePoint now) {
  Entry* entry = find(id);
  if (entry == nullptr || process_of(*entry).ready == config::Ready::probe) return;
  entry->said_ready = true;
  check(*entry, now);
}

void Readiness::on_accepting(WorkerId id, bool unseen, TimePoint now) {
  Entry* entry = find(id);
  if (entry == nullptr || (std::exchange(entry->accepting, true) && !unseen)) return;
  if (unseen) emit(entry->worker, action::Admit{});
  // What it was asked while it lacked its port was no probe.
  if (process_of(*entry).pass == config::Pass::proxy) entry->asking = false;
  check(*entry, now);
}

// A worker with the library is ready only once it accepts. For one without, its uptime has to do.
void Readiness::on_library_checked(WorkerId id, bool loaded, TimePoint now) {
  Entry* entry = find(id);
  if (entry == nullptr || entry->accepting) return;
  if (!loaded) return accept(*entry, now);
  entry->asking = false;
  deadlines_.set(id, next_whole_second(now));
  const int generation = services_.find(entry->worker)->generation;
  if (now - entry->started > kHintAfter && !services_.at(entry->worker.service).has_reported_hint(generation))
    emit(entry->worker, action::Diagnose{});
}

void Readiness::on_probe_ended(WorkerId id, const event::ProbeEnded& result, TimePoint now) {
  Entry* entry = find(id);
  if (entry != nullptr && entry->probing_health) return on_health_probe_ended(*entry, result, now);
  if (entry == nullptr || !process_of(*entry).ready_probe) return;
  if (result.verdict == event::ProbeEnded::Verdict::passed) return accept(*entry, now);
  entry->asking = false;
  // Soon at first, since most programs are up long before a second try would be due.
  const Duration pause = std::max((now - entry->started) / 4, kShortestProbePause);
  deadlines_.set(id, now + std::min(pause, process_of(*entry).ready_probe->interval));
}

// With no other worker to answer it, the probe would wait for ever.
void Readiness::on_probe_blocked(WorkerId id) {
  Entry* entry = find(id);
  if (entry == nullptr) return;
  Service& service = services_.at(entry->worker.service);
  if (service.is_serving() || std::exchange(entry->admitted, true)) return;
  service.report(report::AdmittedEarly{}, entry->worker.slot, id);
  emit(entry->worker, action::Admit{});
}

void Readiness::expire(TimePoint now) {
  for (const WorkerId id : deadlines_.take_due(now)) {
    if (Entry* entry = find(id)) check(*entry, now);
  }
}

void Readiness::emit(const WorkerRef& worker, decltype(action::OnWorker::what) what) {
  services_.at(worker.service).emit(worker.slot, worker.id, std::move(what));
}

}  // namespace kume::core
