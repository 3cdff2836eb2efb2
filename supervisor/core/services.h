#pragma once

#include "core/deadlines.h"
#include "core/service.h"

namespace kume::core {

// All the services, and what ties them together: dependencies, order and shutdown.
class Services {
 public:
  explicit Services(Outbox& outbox) : outbox_(outbox) {}

  const std::map<std::string, Service>& all() const { return services_; }
  const Service* find(const std::string& name) const;
  const Worker* find(const WorkerRef& worker) const;
  // Each comes after those in its `depends_on` and `after`.
  std::vector<const Service*> in_order() const;
  // What keeps this service waiting: a dependency that is not ready, or one in `after` that is starting.
  const Service* obstacle(const Service& service) const;
  // A dependency that it waits for and that has failed or is stopped, however deep it lies.
  const Service* failed_dependency(const Service& service) const;
  // These, and the stopped services that starting them would start too.
  std::vector<std::string> with_stopped_dependencies(const std::vector<std::string>& names) const;
  // A job that runs only when its schedule or a command says so.
  bool is_on_demand(const Service& service) const;
  // Set from the moment a shutdown begins.
  std::optional<int> exit_status() const { return exit_status_; }

  void add(config::Service spec, ServiceState state, std::vector<Slot> slots = {});
  // It must be stopped, with no process left.
  void remove(const std::string& name);
  // For a change, after which `reconcile` looks at the service.
  Service& edit(const std::string& name);
  // For an action or a report that changes nothing, and so needs no `reconcile`.
  Service& at(const std::string& name) { return services_.at(name); }
  void run_scheduled(const std::string& name);
  void shut_down(int status);

  // Acts on the changes and on the deadlines that have passed.
  void reconcile(TimePoint now);
  bool needs_reconciling() const { return !unreconciled_.empty(); }
  std::optional<TimePoint> deadline() const { return deadlines_.next(); }

  // Has `take_changes` name the service, whether or not it exists.
  void touch(const std::string& name) { changed_.insert(name); }
  const std::set<std::string>& changed() const { return changed_; }
  std::map<std::string, ServiceChanges> take_changes();

 private:
  void start_unblocked();
  void stop_unneeded();
  const Service* unready_dependency(const Service& service) const;
  bool is_starting(const Service& service) const;

  Outbox& outbox_;
  std::map<std::string, Service> services_;
  std::set<std::string> unreconciled_;
  std::set<std::string> changed_;
  std::set<std::string> waiting_;
  std::set<std::string> closing_;
  Deadlines<std::string> deadlines_;
  std::optional<int> exit_status_;
};

}  // namespace kume::core
