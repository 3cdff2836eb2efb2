#include "core/cluster.h"

#include <algorithm>
#include <unordered_set>

namespace kume::core {
namespace {

// As a shell would report it.
int status_of(const Service& service) {
  const Exit* exit = service.failure();
  if (exit == nullptr) return 0;
  if (exit->kind == Exit::Kind::code) return exit->value;
  return exit->kind == Exit::Kind::signal ? 128 + exit->value : 1;
}

void set_membership(std::set<std::string>& set, const std::string& name, bool member) {
  if (member) {
    set.insert(name);
  } else {
    set.erase(name);
  }
}

}  // namespace

void Cluster::add(config::Service spec, Header header, std::vector<Slot> slots) {
  for (const Slot& slot : slots) {
    for_each_worker(
        slot, [&](const Worker& worker) { outbox_.next_id = std::max(outbox_.next_id, worker.id + 1); });
  }
  const std::string name = spec.name;
  services_.emplace(name, Service(outbox_, std::move(spec), std::move(header), std::move(slots)));
  edit(name);
}

void Cluster::remove(const std::string& name) {
  services_.erase(name);
  deadlines_.erase(name);
  for (auto* set : {&unreconciled_, &waiting_, &closing_}) set->erase(name);
  changed_.insert(name);
}

const Service* Cluster::find(const std::string& name) const {
  const auto found = services_.find(name);
  return found == services_.end() ? nullptr : &found->second;
}

Service& Cluster::edit(const std::string& name) {
  Service& service = services_.at(name);
  unreconciled_.insert(name);
  changed_.insert(name);
  return service;
}

void Cluster::due(const std::string& name) {
  Service& service = edit(name);
  if (service.header().mode != Mode::active && service.header().mode != Mode::waiting) return;
  if (const Service* needed = unready_dependency(service)) {
    service.skip_run(needed->name() + " is not ready");
  } else if (!service.run_again()) {
    service.skip_run("the last run has not finished");
  }
}

void Cluster::shut_down(int status) {
  if (exit_status_) return;
  exit_status_ = status;
  for (const auto& [name, service] : services_) edit(name).stop(false);
}

void Cluster::kill_all() {
  shut_down(0);
  for (const auto& [name, service] : services_) edit(name).kill();
}

bool Cluster::has_finished() const {
  return exit_status_ &&
         std::ranges::none_of(services_, [](const auto& entry) { return entry.second.has_processes(); });
}

std::vector<Action> Cluster::step(TimePoint now) {
  for (const auto& [name, when] : deadlines_) {
    if (when <= now) edit(name);
  }
  while (!unreconciled_.empty()) {
    for (const std::string& name : unreconciled_) {
      set_membership(waiting_, name, services_.at(name).header().mode == Mode::waiting);
      set_membership(closing_, name, services_.at(name).header().mode == Mode::closing);
    }
    open_gates();
    // In the configuration's order, which is then the order of the spawns.
    std::vector<Service*> batch;
    for (const std::string& name : std::exchange(unreconciled_, {})) batch.push_back(&services_.at(name));
    std::ranges::stable_sort(batch, {}, [](const Service* service) { return service->header().rank; });
    for (Service* service : batch) reconcile(*service, now);
    open_gates();
  }
  return std::exchange(outbox_.actions, {});
}

void Cluster::reconcile(Service& service, TimePoint now) {
  const Mode before = service.header().mode;
  service.reconcile(now);
  const Mode mode = service.header().mode;
  deadlines_.erase(service.name());
  if (const auto when = service.deadline()) deadlines_.emplace(service.name(), *when);
  if (mode == Mode::ended && before != mode && service.policy().essential) shut_down(status_of(service));
}

// Starts the services that have nothing left to wait for, and stops those whose dependants have gone. For a
// stop, `after` counts as a dependency.
void Cluster::open_gates() {
  std::erase_if(waiting_, [&](const std::string& name) {
    const Service& service = services_.at(name);
    if (service.header().mode == Mode::waiting && obstacle(service) == nullptr)
      edit(name).set_mode(Mode::active);
    return service.header().mode != Mode::waiting;
  });
  if (closing_.empty()) return;

  std::unordered_set<std::string_view> needed;
  std::vector<const Service*> unvisited;
  for (const auto& [name, service] : services_) {
    const Mode mode = service.header().mode;
    if (mode == Mode::closing || (mode == Mode::stopped && service.has_processes()))
      unvisited.push_back(&service);
  }
  while (!unvisited.empty()) {
    const Service* dependant = unvisited.back();
    unvisited.pop_back();
    for (const auto* names : {&dependant->policy().depends_on, &dependant->policy().after}) {
      for (const std::string& name : *names) {
        if (needed.insert(name).second && find(name) != nullptr) unvisited.push_back(find(name));
      }
    }
  }
  // Halfway through a reload, old and new settings together can form a cycle.
  const bool deadlocked =
      std::ranges::all_of(closing_, [&](const std::string& name) { return needed.contains(name); }) &&
      std::ranges::none_of(services_, [](const auto& entry) {
        return entry.second.header().mode == Mode::stopped && entry.second.has_processes();
      });
  std::erase_if(closing_, [&](const std::string& name) {
    if (!deadlocked && needed.contains(name)) return false;
    edit(name).set_mode(Mode::stopped);
    return true;
  });
}

std::optional<TimePoint> Cluster::deadline() const {
  if (deadlines_.empty()) return std::nullopt;
  return std::ranges::min_element(deadlines_, {}, [](const auto& entry) { return entry.second; })->second;
}

std::map<std::string, Changes> Cluster::take_changes() {
  std::map<std::string, Changes> changes;
  for (const std::string& name : std::exchange(changed_, {})) {
    changes[name] = services_.contains(name) ? services_.at(name).take_changes() : Changes{};
  }
  // Those that await reconciliation will change again.
  changed_ = unreconciled_;
  return changes;
}

const Service* Cluster::obstacle(const Service& service) const {
  if (const Service* needed = unready_dependency(service)) return needed;
  for (const std::string& name : service.policy().after) {
    const Service* earlier = find(name);
    if (earlier != nullptr && is_starting(*earlier)) return earlier;
  }
  return nullptr;
}

// Its first try is under way or still to come. One that waits for a failed dependency may never have one.
bool Cluster::is_starting(const Service& service) const {
  if (service.header().mode == Mode::waiting) return dead_end(service) == nullptr;
  return service.header().mode == Mode::active && service.first_try() == FirstTry::pending;
}

const Service* Cluster::unready_dependency(const Service& service) const {
  for (const std::string& name : service.policy().depends_on) {
    const Service* needed = find(name);
    if (needed != nullptr && !needed->is_ready()) return needed;
  }
  return nullptr;
}

const Service* Cluster::dead_end(const Service& service) const {
  std::vector<const Service*> unvisited{&service};
  std::set<std::string> seen;
  while (!unvisited.empty()) {
    const Service* dependant = unvisited.back();
    unvisited.pop_back();
    for (const std::string& name : dependant->policy().depends_on) {
      const Service* needed = find(name);
      if (needed == nullptr || needed->is_ready() || !seen.insert(name).second) continue;
      if (needed->header().mode == Mode::waiting) {
        unvisited.push_back(needed);
      } else if (needed->header().mode != Mode::active || needed->first_try() != FirstTry::pending) {
        return needed;
      }
    }
  }
  return nullptr;
}

bool Cluster::is_on_demand(const Service& service) const {
  if (service.is_scheduled()) return true;
  return service.policy().oneshot && !service.policy().autostart &&
         std::ranges::none_of(services_, [&](const auto& other) {
           return std::ranges::count(other.second.policy().depends_on, service.name()) > 0;
         });
}

std::vector<const Service*> Cluster::in_order() const {
  std::vector<const Service*> ordered;
  ordered.reserve(services_.size());
  for (const auto& [name, service] : services_) ordered.push_back(&service);
  std::ranges::stable_sort(ordered, {}, [](const Service* service) { return service->header().rank; });
  return ordered;
}

}  // namespace kume::core
