#pragma once

#include "core/health.h"

namespace kume::core {

// Whether any answer on the service's listeners must come from its one worker.
bool has_one_worker(const Service& service);

// Decides when a starting worker is ready, by its `ready` setting, and admits it. Nothing here is saved:
// after an adoption the sensors say again what they have seen.
class Readiness {
 public:
  Readiness(Services& services, Health& health) : services_(services), health_(health) {}

  // From the start of its process. `observed` is as in event::Started.
  void add(const WorkerRef& worker, bool observed, TimePoint now);
  void remove(WorkerId id);

  void on_said_ready(WorkerId id, TimePoint now);
  void on_accepting(WorkerId id, bool unseen, TimePoint now);
  void on_library_checked(WorkerId id, bool loaded, TimePoint now);
  void on_probe_ended(WorkerId id, const event::ProbeEnded& result, TimePoint now);
  void on_probe_blocked(WorkerId id);

  void expire(TimePoint now);
  std::optional<TimePoint> deadline() const { return deadlines_.next(); }

 private:
  struct Entry {
    WorkerRef worker;
    TimePoint started;
    TimePoint settled;  // when it has run for `min_uptime`
    bool observed = false;
    bool said_ready = false;
    bool accepting = false;
    bool asking = false;  // a probe or a look for the library is under way
    bool admitted = false;
    bool probing_health = false;
    int health_failures = 0;
    int server_errors = 0;  // the latest of those failures that were a 500
  };

  // Null unless the worker is still starting.
  Entry* find(WorkerId id);
  const config::Process& process_of(const Entry& entry) const;
  void check(Entry& entry, TimePoint now);
  std::optional<TimePoint> awaits_health(const Entry& entry) const;
  void probe_health(Entry& entry, TimePoint now);
  void on_health_probe_ended(Entry& entry, const event::ProbeEnded& result, TimePoint now);
  // Its `ready` setting is met.
  void accept(Entry& entry, TimePoint now);
  void admit(const Entry& entry, TimePoint now);
  void emit(const WorkerRef& worker, decltype(action::OnWorker::what) what);

  Services& services_;
  Health& health_;
  std::map<WorkerId, Entry> workers_;
  Deadlines<WorkerId> deadlines_;
};

}  // namespace kume::core
