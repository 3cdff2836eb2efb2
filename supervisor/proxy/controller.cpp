#include "proxy/controller.h"

#include <algorithm>

#include "proxy/names.h"

namespace kume::proxy {

constexpr auto kDrainPoll = std::chrono::milliseconds(50);

Controller::Controller(EventLoop& loop, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), poll_(loop, [this] { refresh(); }) {}

void Controller::add_instance(Id id, const std::string& admin_socket) {
  starting_.insert(id);
  instances_.try_emplace(
      id, loop_, admin_socket, goal_,
      Instance::Callbacks{[this, id] { on_updated(id); },
                          [this, id](const Error& why) { callbacks_.failed(id, why); },
                          [this, id](const auto& service) { return predecessor(id, service); }});
}

void Controller::retire_instance(Id id) {
  if (!instances_.contains(id)) return;
  draining_.insert(id);
  instances_.at(id).retire();
  poll_.after({});
}

void Controller::remove_instance(Id id) {
  const auto instance = instances_.extract(id);
  starting_.erase(id);
  draining_.erase(id);
  if (!instance) return;
  for (const auto& [name, service] : instance.mapped().stats().services)
    ended_[name].add({service.traffic.requests, service.traffic.errors});
  poll_.after({});
}

void Controller::admit(Id id, const std::string& service, const Address& address) {
  if (!workers_.try_emplace(id, Worker{escaped(service), address}).second) return;
  goal_.services.workers[escaped(service)].push_back(address);
  change();
}

void Controller::retire(Id id, const std::string& service, const Address& address, Duration grace) {
  std::erase(goal_.services.workers[escaped(service)], address);
  change();
  workers_[id] = {escaped(service), address, false, Retiring{goal_.version, grace, Clock::now()}};
}

uint64_t Controller::remove(Id id) {
  const auto node = workers_.extract(id);
  if (!node) return 0;
  const Worker& worker = node.mapped();
  if (worker.admitted) {
    std::erase(goal_.services.workers[worker.service], worker.address);
    change();
    refresh();  // at once, since requests are being sent to a dead worker
  }
  return active_on(worker);
}

void Controller::set_stopped(const std::string& service, bool stopped) {
  std::set<std::string>& names = goal_.services.stopped;
  if (stopped ? names.insert(escaped(service)).second : names.erase(escaped(service)) > 0) change();
}

void Controller::set_certificates(std::map<std::string, std::string> by_file) {
  if (by_file == goal_.certificates) return;
  goal_.certificates = std::move(by_file);
  change();
}

// The changes of one turn of the loop go out together.
void Controller::change() {
  ++goal_.version;
  poll_.after({});
}

void Controller::refresh() {
  for (auto& [id, instance] : instances_) instance.refresh();
  report_drained();
}

void Controller::on_updated(Id id) {
  const Instance& instance = instances_.at(id);
  if (instance.version() != 0 && starting_.erase(id) > 0) callbacks_.ready(id);
  const Stats& stats = instance.stats();
  if (stats.open_frontends.empty() && stats.connections == 0 && draining_.erase(id) > 0)
    callbacks_.drained(id);
  report_drained();
}

void Controller::report_drained() {
  for (auto& [id, worker] : workers_) {
    if (!worker.retiring) continue;
    if (has_drained(worker)) {
      worker.retiring.reset();
      callbacks_.drained(id);
    } else if (!poll_.armed()) {
      poll_.after(kDrainPoll);
    }
  }
}

bool Controller::has_drained(Worker& worker) {
  const TimePoint now = Clock::now();
  const bool removed = std::ranges::all_of(
      instances_, [&](const auto& each) { return each.second.version() >= worker.retiring->version; });
  if (removed && active_on(worker) == 0) return now - worker.retiring->busy_at >= worker.retiring->grace;
  worker.retiring->busy_at = now;
  return false;
}

uint64_t Controller::active_on(const Worker& worker) const {
  uint64_t active = 0;
  for (const auto& [id, instance] : instances_) {
    const auto service = instance.stats().services.find(worker.service);
    if (service == instance.stats().services.end()) continue;
    for (const auto& [protocol, servers] : service->second.backends) {
      const auto server = servers.find(server_name(worker.address));
      if (server != servers.end()) active += server->second.active;
    }
  }
  return active;
}

std::string Controller::predecessor(Id id, const std::string& service) const {
  std::string socket;
  for (const auto& [other, instance] : instances_) {
    const auto found = instance.stats().services.find(service);
    if (other < id && found != instance.stats().services.end() && found->second.sticky)
      socket = instance.socket();
  }
  return socket;
}

Traffic Controller::traffic(const std::string& service) const {
  const std::string name = escaped(service);
  Traffic total;
  for (const auto& [id, instance] : instances_) {
    const auto found = instance.stats().services.find(name);
    if (found != instance.stats().services.end()) total.add(found->second.traffic);
  }
  if (const auto found = ended_.find(name); found != ended_.end()) {
    total.requests += found->second.requests;
    total.errors += found->second.errors;
  }
  return total;
}

}  // namespace kume::proxy
