#include "core/services.h"

#include <algorithm>
#include <csignal>
#include <unordered_set>

#include "core/service_commands.h"
#include "core/slots.h"

namespace kume::core {
namespace {

// As a shell would report it.
int status_of(const Service& service) {
  const Exit* exit = service.failure();
  if (exit == nullptr) return 0;
  if (const auto* exited = std::get_if<ending::Code>(&exit->how)) return exited->code;
  if (exit->is<ending::OutOfMemory>()) return 128 + SIGKILL;
  const auto* killed = std::get_if<ending::Signal>(&exit->how);
  return killed != nullptr ? 128 + killed->signal : 1;
}

void set_membership(std::set<std::string>& set, const std::string& name, bool member) {
  member ? void(set.insert(name)) : void(set.erase(name));
}

int rank_of(const Service* service) { return service->state().rank; }

}  // namespace

const Service* Services::find(const std::string& name) const {
  const auto found = services_.find(name);
  return found == services_.end() ? nullptr : &found->second;
}

const Worker* Services::find(const WorkerRef& worker) const {
  const Service* service = find(worker.service);
  return service != nullptr ? service->find(worker.slot, worker.id) : nullptr;
}

std::vector<const Service*> Services::in_order() const {
  std::vector<const Service*> ordered;
  ordered.reserve(services_.size());
  for (const auto& [name, service] : services_) ordered.push_back(&service);
  std::ranges::stable_sort(ordered, {}, rank_of);
  return ordered;
}

const Service* Services::obstacle(const Service& service) const {
  if (const Service* needed = unready_dependency(service)) return needed;
  for (const std::string& name : service.policy().after) {
    const Service* first = find(name);
    if (first != nullptr && is_starting(*first)) return first;
  }
  return nullptr;
}

// Its first try is under way or still to come. One that waits for a failed dependency may never have one.
bool Services::is_starting(const Service& service) const {
  if (service.state().mode == Mode::waiting) return failed_dependency(service) == nullptr;
  return service.state().mode == Mode::active && service.first_try() == FirstTry::pending;
}

const Service* Services::unready_dependency(const Service& service) const {
  for (const std::string& name : service.policy().depends_on) {
    const Service* needed = find(name);
    if (needed != nullptr && !needed->is_ready()) return needed;
  }
  return nullptr;
}

const Service* Services::failed_dependency(const Service& service) const {
  std::vector<const Service*> unvisited{&service};
  std::set<std::string> seen;
  while (!unvisited.empty()) {
    const Service* dependant = unvisited.back();
    unvisited.pop_back();
    for (const std::string& name : dependant->policy().depends_on) {
      const Service* needed = find(name);
      if (needed == nullptr || needed->is_ready() || !seen.insert(name).second) continue;
      if (needed->state().mode == Mode::waiting) {
        unvisited.push_back(needed);
      } else if (needed->state().mode != Mode::active || needed->first_try() != FirstTry::pending) {
        return needed;
      }
    }
  }
  return nullptr;
}

std::vector<std::string> Services::with_stopped_dependencies(const std::vector<std::string>& names) const {
  std::vector<std::string> found;
  std::set<std::string> seen;
  for (std::vector<std::string> unvisited(names.rbegin(), names.rend()); !unvisited.empty();) {
    const Service& service = *find(unvisited.back());
    unvisited.pop_back();
    if (!seen.insert(service.name()).second) continue;
    found.push_back(service.name());
    for (const std::string& name : service.policy().depends_on) {
      const Service* needed = find(name);
      if (needed != nullptr && needed->is_down()) unvisited.push_back(name);
    }
  }
  return found;
}

bool Services::is_on_demand(const Service& service) const {
  if (service.is_scheduled()) return true;
  return service.policy().oneshot && !service.policy().autostart &&
         std::ranges::none_of(services_, [&](const auto& other) {
           return std::ranges::count(other.second.policy().depends_on, service.name()) > 0;
         });
}

void Services::add(config::Service spec, ServiceState state, std::vector<Slot> slots) {
  for (const Slot& slot : slots) {
    for_each_worker(
        slot, [&](const Worker& worker) { outbox_.next_id = std::max(outbox_.next_id, worker.id + 1); });
  }
  const std::string name = spec.name;
  services_.emplace(name, Service(outbox_, std::move(spec), std::move(state), std::move(slots)));
  edit(name);
}

void Services::remove(const std::string& name) {
  touch(name);
  deadlines_.set(name, {});
  for (auto* set : {&unreconciled_, &waiting_, &closing_}) set->erase(name);
  services_.erase(name);
}

Service& Services::edit(const std::string& name) {
  Service& service = at(name);
  unreconciled_.insert(name);
  touch(name);
  return service;
}

void Services::run_scheduled(const std::string& name) {
  Service& service = edit(name);
  if (service.state().mode != Mode::active && service.state().mode != Mode::waiting) return;
  if (const Service* needed = unready_dependency(service))
    return service.report(report::RunSkipped{needed->name()});
  if (!run_again(service)) service.report(report::RunSkipped{});
}

void Services::shut_down(int status) {
  if (exit_status_) return;
  exit_status_ = status;
  for (const auto& [name, service] : services_) stop(edit(name), false);
}

void Services::reconcile(TimePoint now) {
  for (const std::string& name : deadlines_.take_due(now)) edit(name);
  while (!unreconciled_.empty()) {
    for (const std::string& name : unreconciled_) {
      const ServiceState& state = at(name).state();
      set_membership(waiting_, name, state.mode == Mode::waiting && state.generation != 0);
      set_membership(closing_, name, state.mode == Mode::closing);
    }
    start_unblocked();
    stop_unneeded();
    // In the configuration's order, which is then the order of the spawns.
    std::vector<Service*> batch;
    for (const std::string& name : std::exchange(unreconciled_, {})) batch.push_back(&at(name));
    std::ranges::stable_sort(batch, {}, rank_of);
    for (Service* service : batch) {
      const bool had_ended = service->state().mode == Mode::ended;
      core::reconcile(*service, now);
      deadlines_.set(service->name(), deadline_of(*service));
      if (!had_ended && service->state().mode == Mode::ended && service->policy().essential)
        shut_down(status_of(*service));
    }
    start_unblocked();
    stop_unneeded();
  }
}

void Services::start_unblocked() {
  std::erase_if(waiting_, [&](const std::string& name) {
    const Service& service = at(name);
    if (service.state().mode == Mode::waiting && obstacle(service) == nullptr)
      edit(name).edit_state().mode = Mode::active;
    return service.state().mode != Mode::waiting;
  });
}

// Stops the closing services whose dependants have gone. Here `after` counts as a dependency.
void Services::stop_unneeded() {
  if (closing_.empty()) return;
  std::vector<const Service*> unvisited;
  bool any_stopping = false;
  for (const auto& [name, service] : services_) {
    const bool stopping = service.state().mode == Mode::stopped && service.has_processes();
    if (stopping || service.state().mode == Mode::closing) unvisited.push_back(&service);
    any_stopping = any_stopping || stopping;
  }
  std::unordered_set<std::string_view> needed;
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
  const bool deadlocked = !any_stopping && std::ranges::all_of(closing_, [&](const std::string& name) {
    return needed.contains(name);
  });
  std::erase_if(closing_, [&](const std::string& name) {
    if (!deadlocked && needed.contains(name)) return false;
    edit(name).edit_state().mode = Mode::stopped;
    return true;
  });
}

std::map<std::string, ServiceChanges> Services::take_changes() {
  std::map<std::string, ServiceChanges> changes;
  for (const std::string& name : std::exchange(changed_, {}))
    changes[name] = services_.contains(name) ? at(name).take_changes() : ServiceChanges{};
  return changes;
}

}  // namespace kume::core
