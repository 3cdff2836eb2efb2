#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/service.h"

namespace kume::core {

// All the services, and what ties them together: dependencies, schedules and shutdown.
class Cluster {
 public:
  explicit Cluster(WorkerId first_id = 1) : outbox_{.next_id = first_id} {}
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  void add(config::Service spec, Header header = {}, std::vector<Slot> slots = {});
  // It must be stopped, with no process left.
  void remove(const std::string& name);
  const std::map<std::string, Service>& services() const { return services_; }
  const Service* find(const std::string& name) const;
  // For a command or an event, after which the next `step` reconciles it.
  Service& edit(const std::string& name);

  // The schedule of this service has come round.
  void due(const std::string& name);
  void shut_down(int status);
  void kill_all();
  // Set from the moment a shutdown begins.
  std::optional<int> exit_status() const { return exit_status_; }
  bool has_finished() const;

  // Brings the state up to date, and gives what must be done about it.
  std::vector<Action> step(TimePoint now);
  bool needs_step() const { return !unreconciled_.empty(); }
  std::optional<TimePoint> deadline() const;
  // The services whose state has changed, removed ones too.
  std::map<std::string, Changes> take_changes();

  // What keeps this service waiting: a dependency that is not ready, or one in `after` that is starting.
  const Service* obstacle(const Service& service) const;
  // A dependency that it waits for and that has failed or is stopped, however deep it lies.
  const Service* dead_end(const Service& service) const;
  // A job that runs only when its schedule or a command says so.
  bool is_on_demand(const Service& service) const;
  // The services, each after those in its `depends_on` and `after`.
  std::vector<const Service*> in_order() const;

 private:
  void reconcile(Service& service, TimePoint now);
  void open_gates();
  const Service* unready_dependency(const Service& service) const;
  bool is_starting(const Service& service) const;

  Outbox outbox_;
  std::map<std::string, Service> services_;
  std::set<std::string> unreconciled_;
  std::set<std::string> changed_;
  std::set<std::string> waiting_;
  std::set<std::string> closing_;
  std::map<std::string, TimePoint> deadlines_;
  std::optional<int> exit_status_;
};

}  // namespace kume::core
