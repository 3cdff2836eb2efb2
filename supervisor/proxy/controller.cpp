#include "proxy/controller.h"

#include <algorithm>

#include "proxy/names.h"

namespace kume::proxy {

constexpr auto kDrainPoll = std::chrono::milliseconds(50);
constexpr auto kClosingTime = std::chrono::seconds(5);
constexpr auto kSoftStopTime = std::chrono::seconds(30);

Controller::Controller(EventLoop& loop, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), poll_(loop, [this] { refresh(); }) {}

void Controller::add_instance(Id id, const std::string& admin_socket) {
  starting_.insert(id);
  answers_.add_instance(id, admin_socket);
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

Controller::OpenRequests Controller::remove_instance(Id id) {
  const bool finished = soft_stopped_.contains(id) && draining_.contains(id);
  const auto instance = instances_.extract(id);
  starting_.erase(id);
  draining_.erase(id);
  soft_stopped_.erase(id);
  answers_.remove_instance(id);
  if (!instance) return {};
  OpenRequests open{.certain = closing_until_ && !instance.mapped().is_lost()};
  for (const auto& [name, service] : instance.mapped().stats().services) {
    ended_[name].add({service.traffic.requests, service.traffic.errors});
    open.requests += service.traffic.active + service.traffic.waiting;
  }
  poll_.after({});
  return finished ? OpenRequests{} : open;
}

void Controller::admit(Id id, const std::string& service, const Address& address) {
  if (!workers_.try_emplace(id, Worker{escaped(service), address}).second) return;
  goal_.services.workers[escaped(service)].push_back(address);
  answers_.set_worker(id, service, address);
  change();
}

void Controller::retire(Id id, const std::string& service, const Address& address, Duration grace) {
  std::erase(goal_.services.workers[escaped(service)], address);
  answers_.set_worker(id, service, address);  // it may have been admitted by a previous supervisor
  change();
  workers_[id] = {escaped(service), address, Retiring{goal_.version, grace, Clock::now()}};
}

ServerStats Controller::end(Id id) {
  const auto found = workers_.find(id);
  if (found == workers_.end() || found->second.retiring) return stats_of(id);
  std::erase(goal_.services.workers[found->second.service], found->second.address);
  workers_.erase(found);
  change();
  refresh();  // at once, since requests are being sent to a dead worker
  return {};
}

void Controller::set_closing(bool closing) {
  if (closing == closing_until_.has_value()) return;
  closing_until_ = closing ? std::optional(Clock::now() + kClosingTime) : std::nullopt;
  poll_.after({});
}

void Controller::set_stopped(const std::string& service, bool stopped) {
  std::set<std::string>& names = goal_.services.stopped;
  if (!stopped) goal_.services.successors.erase(escaped(service));
  if (stopped ? names.insert(escaped(service)).second : names.erase(escaped(service)) > 0) change();
}

void Controller::set_successor(const std::string& service, const std::string& successor) {
  for (auto& [earlier, next] : goal_.services.successors)
    next = next == escaped(service) ? escaped(successor) : next;
  goal_.services.successors[escaped(service)] = escaped(successor);
  change();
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
  answers_.on_stats(id, instance.stats());
  if (instance.version() != 0 && starting_.erase(id) > 0) callbacks_.ready(id);
  report_drained();
}

void Controller::report_drained() {
  std::erase_if(draining_, [&](Id id) {
    const Instance& instance = instances_.at(id);
    if (instance.is_unreachable() && soft_stopped_.try_emplace(id, Clock::now() + kSoftStopTime).second) {
      answers_.remove_instance(id);  // its connection would keep the instance from exiting
      callbacks_.soft_stop(id);
    }
    const bool drained = has_drained(id, instance);
    if (drained) callbacks_.drained(id);
    return drained;
  });
  bool urgent = closing_until_ && !draining_.empty();
  for (auto& [id, worker] : workers_) {
    if (!worker.retiring) continue;
    urgent = true;
    if (worker.retiring->drained || !has_drained(id, *worker.retiring)) continue;
    worker.retiring->drained = true;
    callbacks_.drained(id);
  }
  if (urgent && !poll_.armed()) poll_.after(kDrainPoll);
}

// After a soft stop it exits by itself. One that hangs finishes nothing, so it has to go at once.
bool Controller::has_drained(Id id, const Instance& instance) const {
  const Stats& stats = instance.stats();
  if (closing_until_.value_or(TimePoint::max()) <= Clock::now()) return true;
  if (soft_stopped_.contains(id)) return soft_stopped_.at(id) <= Clock::now();
  if (instance.is_lost()) return true;
  if (instance.version() == 0 || !stats.open_frontends.empty()) return false;
  const auto is_idle = [](const auto& service) {
    return service.second.traffic.active + service.second.traffic.waiting == 0;
  };
  return stats.connections == 0 || (closing_until_ && std::ranges::all_of(stats.services, is_idle));
}

bool Controller::has_drained(Id id, Retiring& retiring) const {
  const TimePoint now = Clock::now();
  const bool removed = std::ranges::all_of(
      instances_, [&](const auto& each) { return each.second.version() >= retiring.version; });
  if (removed && stats_of(id).active == 0) return now - retiring.busy_at >= retiring.grace;
  retiring.busy_at = now;
  return false;
}

ServerStats Controller::stats_of(Id id) const {
  ServerStats total;
  if (!workers_.contains(id)) return total;
  const Worker& worker = workers_.at(id);
  std::vector<std::string> names{worker.service};
  for (const auto& [earlier, next] : goal_.services.successors) {
    if (next == worker.service) names.push_back(earlier);
  }
  for (const auto& [other, instance] : instances_) {
    for (const std::string& name : names) {
      const auto service = instance.stats().services.find(name);
      if (service == instance.stats().services.end()) continue;
      for (const auto& [protocol, servers] : service->second.backends) {
        const auto server = servers.find(server_name(worker.address));
        if (server == servers.end()) continue;
        total.active += server->second.active;
        total.unanswered += server->second.unanswered;
        total.resent += server->second.resent;
      }
    }
  }
  return total;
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
