#include "core/health.h"

#include "core/readiness.h"
#include "core/worker_phases.h"

namespace kume::core {

void Health::add(const WorkerRef& worker, TimePoint now) {
  workers_[worker.id] = {worker};
  refresh(worker.id, now);
}

void Health::remove(WorkerId id) {
  workers_.erase(id);
  for (const Check check : {Check::probe, Check::watchdog, Check::memory}) deadlines_.set({id, check}, {});
}

const config::Service* Health::spec_to_check(WorkerId id) const {
  const auto entry = workers_.find(id);
  const Worker* worker = entry != workers_.end() ? services_.find(entry->second.worker) : nullptr;
  if (worker == nullptr || worker->unhealthy || !(worker->is<Starting>() || worker->is<Ready>()))
    return nullptr;
  return &services_.find(entry->second.worker.service)->spec_of(*worker);
}

void Health::refresh(WorkerId id, TimePoint now) {
  const config::Service* spec = spec_to_check(id);
  if (spec == nullptr) return;
  Entry& entry = workers_.at(id);
  const auto begin = [&](Check check, TimePoint when) {
    if (entry.begun.insert(check).second) deadlines_.set({id, check}, when);
  };
  const bool ready = services_.find(entry.worker)->is<Ready>();
  if (spec->policy.max_memory) begin(Check::memory, next_whole_second(now));
  if (spec->policy.health && ready) begin(Check::probe, now + spec->policy.health->interval);
  if (spec->process.watchdog && (ready || spec->policy.oneshot))
    begin(Check::watchdog, now + *spec->process.watchdog);
}

void Health::expire(TimePoint now) {
  for (const auto& [id, check] : deadlines_.take_due(now)) {
    const config::Service* spec = spec_to_check(id);
    if (spec == nullptr) continue;
    Entry& entry = workers_.at(id);
    Service& service = services_.at(entry.worker.service);
    const int slot = entry.worker.slot;
    if (check == Check::watchdog) {
      // If it was the supervisor that was held up, the worker's message is waiting.
      entry.watchdog_overdue = true;
      service.emit(slot, id, action::ReadNotifications{});
    } else if (check == Check::probe && spec->policy.health) {
      service.emit(slot, id,
                   action::RunProbe{ProbePurpose::health, *spec->policy.health, has_one_worker(service)});
    } else if (check == Check::memory && spec->policy.max_memory) {
      service.emit(slot, id, action::MeasureMemory{*spec->policy.max_memory});
    } else {
      entry.begun.erase(check);  // a reload has switched it off
    }
  }
}

void Health::on_probe_ended(WorkerId id, const event::ProbeEnded& result, TimePoint now) {
  const config::Service* spec = spec_to_check(id);
  if (spec == nullptr) return;
  Entry& entry = workers_.at(id);
  entry.begun.erase(Check::probe);
  if (result.verdict == event::ProbeEnded::Verdict::passed) entry.probe_failures = 0;
  if (result.verdict == event::ProbeEnded::Verdict::failed && spec->policy.health &&
      ++entry.probe_failures >= spec->policy.health->failures) {
    fail(id, ending::FailedProbe{entry.probe_failures, result.reason}, now);
  }
  refresh(id, now);
}

void Health::on_watchdog_fed(WorkerId id, TimePoint now) {
  if (!is_running(id)) return;
  workers_.at(id).begun.erase(Check::watchdog);
  workers_.at(id).watchdog_overdue = false;
  refresh(id, now);
}

void Health::on_notifications_read(WorkerId id, TimePoint now) {
  const config::Service* spec = spec_to_check(id);
  if (spec != nullptr && spec->process.watchdog && workers_.at(id).watchdog_overdue)
    fail(id, ending::MissedWatchdog{*spec->process.watchdog}, now);
}

void Health::on_memory_measured(WorkerId id, uint64_t bytes, TimePoint now) {
  const config::Service* spec = spec_to_check(id);
  if (spec == nullptr) return;
  workers_.at(id).begun.erase(Check::memory);
  if (const auto limit = spec->policy.max_memory; limit && bytes > *limit)
    fail(id, ending::TooMuchMemory{bytes, *limit}, now);
  refresh(id, now);
}

void Health::fail(WorkerId id, Ending why, TimePoint now) {
  const WorkerRef& worker = workers_.at(id).worker;
  mark_unhealthy(services_.edit(worker.service), worker.slot, id, std::move(why), now);
}

}  // namespace kume::core
