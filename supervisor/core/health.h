#pragma once

#include "core/services.h"

namespace kume::core {

// Judges running workers by their health probes, watchdogs and memory. Nothing here is saved: after an
// adoption the intervals and counts start afresh.
class Health {
 public:
  explicit Health(Services& services) : services_(services) {}

  // From the start of its process to the end.
  void add(const WorkerRef& worker, TimePoint now);
  void remove(WorkerId id);
  bool is_running(WorkerId id) const { return workers_.contains(id); }
  // Begins the checks that its phase and settings now call for.
  void refresh(WorkerId id, TimePoint now);

  void on_probe_ended(WorkerId id, const event::ProbeEnded& result, TimePoint now);
  void on_watchdog_fed(WorkerId id, TimePoint now);
  void on_notifications_read(WorkerId id, TimePoint now);
  void on_memory_measured(WorkerId id, uint64_t bytes, TimePoint now);

  void expire(TimePoint now);
  std::optional<TimePoint> deadline() const { return deadlines_.next(); }

 private:
  enum class Check { probe, watchdog, memory };
  struct Entry {
    WorkerRef worker;
    std::set<Check> begun;  // each has a deadline, or awaits an answer
    int probe_failures = 0;
    bool watchdog_overdue = false;
  };

  // The settings of a worker that has not been retired or found unhealthy; null otherwise.
  const config::Service* spec_to_check(WorkerId id) const;
  void fail(WorkerId id, Ending why, TimePoint now);

  Services& services_;
  std::map<WorkerId, Entry> workers_;
  Deadlines<std::pair<WorkerId, Check>> deadlines_;
};

}  // namespace kume::core
