#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "monitor/alerts.h"
#include "monitor/error_rates.h"
#include "monitor/history.h"
#include "monitor/link.h"

namespace kume::monitor {

// Watches the supervisor, and feeds the history and the alerts. Any thread may use it.
class Observer {
 public:
  Observer(const Link& link, History& history, Alerts& alerts)
      : link_(link), history_(history), alerts_(alerts) {}

  // Starts its threads, which use this object until the process ends.
  Result<> start();
  // Takes in the events that its thread may not have read yet.
  void catch_up();
  // `what` follows "the supervisor".
  void mark_lost(const std::string& what);

  // What there is to say of a supervisor that has died or has long been silent; empty for any other.
  std::string loss();
  // Marked as such. Nothing if the supervisor has never answered.
  std::optional<api::Status> last_known();
  bool knows_service(const std::string& name);

 private:
  void follow_events();
  void take(logs::Record event);
  void sample_for_ever();
  std::shared_ptr<const api::Status> look();
  void record(const api::Status& status);

  const Link& link_;
  History& history_;
  Alerts& alerts_;
  Sampler sampler_;  // these two belong to the sampling thread
  ErrorRates error_rates_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool outdated_ = false;  // there has been an event since `latest_`
  std::shared_ptr<const api::Status> latest_;
  WallTime seen_;
  TimePoint answered_ = Clock::now();
  std::string loss_;
};

}  // namespace kume::monitor
