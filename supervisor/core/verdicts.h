#pragma once

#include "core/hangs.h"
#include "core/services.h"

namespace kume::core {

// Judges a new release by its answers and the lack of them, during its rollout and its probation. The counts
// are not saved: after an adoption they start again from what the running workers have counted.
class Verdicts {
 public:
  Verdicts(Services& services, Outbox& outbox) : services_(services), outbox_(outbox) {}

  void on_answered(const WorkerRef& worker, const event::Answered& answered);
  void on_unanswered(const WorkerRef& worker, const event::Unanswered& unanswered);
  // Call it after each batch of events, before the services are reconciled.
  void judge(TimePoint now);
  // Call it for each service that has changed, once it has been reconciled.
  void refresh(const std::string& name);
  std::optional<TimePoint> deadline() const { return deadlines_.next(); }

 private:
  struct Entry {
    int generation = 0;  // this one and later ones are the new release
    Tally fresh;         // these two are from the present batch of events
    Tally old;
    WorkerRef failing;  // the last new worker to give a 5xx, or to leave a request waiting

    // While the previous release is tried again: the answers of both since it was ready.
    TimePoint control_since;
    Tally suspect;
    Tally control;
    Tally beside_control;             // the part of `suspect` that came after the first of `control`
    std::map<WorkerId, int> sharing;  // workers that end their keep-alive connections, with their slots
    Hangs hangs;
  };

  // Null unless the worker is of one of the two releases that are being compared.
  Entry* entry_of(const WorkerRef& worker);
  void judge(Service& service, Entry& entry, TimePoint now);
  void judge_errors(Service& service, Entry& entry, TimePoint now);
  void judge_hangs(Service& service, Entry& entry, TimePoint now);
  void compare_hangs(const Service& service, Entry& entry, TimePoint now);
  void accuse(Service& service, const Exit& exit);
  void set_in_doubt_until(Service& service, TimePoint time);
  void compare(const Service& service, const Entry& entry, TimePoint now);
  void share_clients(Service& service, Entry& entry, bool wanted);

  Services& services_;
  Outbox& outbox_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> due_;  // they have new answers, or are being compared
  Deadlines<std::string> deadlines_;
};

}  // namespace kume::core
