#include "runtime/traffic/proxied.h"

#include <algorithm>
#include <csignal>

#include "proxy/haproxy_config.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;
namespace event = core::event;

bool is_instance(const WorkerProcess& worker) { return worker.ref.service == config::kProxyService; }

}  // namespace

std::vector<config::Service> proxied_services(const core::Services& services) {
  std::vector<config::Service> specs;
  for (const auto& [name, service] : services.all()) {
    if (service.spec().process.pass == config::Pass::proxy) specs.push_back(service.spec());
  }
  return specs;
}

ProxiedTraffic::ProxiedTraffic(EventLoop& loop, const HostInfo& host, const WorkerProcesses& processes,
                               EventQueue& events, EventLog& log)
    : loop_(loop),
      host_(host),
      processes_(processes),
      events_(events),
      log_(log),
      controller_(loop,
                  {[this](core::WorkerId id) { events_.push(processes_.find(id)->ref, event::Accepting{}); },
                   [this](core::WorkerId id) { on_drained(id); },
                   [this](core::WorkerId id, const Error& failure) { on_proxy_failed(id, failure); },
                   [this](core::WorkerId id) { processes_.send(id, SIGUSR1); }}) {}

bool ProxiedTraffic::handles(const WorkerProcess& worker) {
  return worker.record.port || is_instance(worker);
}

const proxy::PortWatch* ProxiedTraffic::port_watch(core::WorkerId id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.watch ? &*found->second.watch : nullptr;
}

std::string ProxiedTraffic::admin_socket(const WorkerProcess& instance) const {
  return host_.runtime_dir.proxy_dir() + "/" + proxy::admin_socket(instance.record.pid);
}

void ProxiedTraffic::on_service_changed(const std::string& name, const core::Service* service) {
  const bool stopped = service != nullptr && (service->state().mode == core::Mode::stopped ||
                                              service->state().mode == core::Mode::ended);
  if (name == config::kProxyService) return controller_.set_closing(stopped);
  const bool proxied = service != nullptr && service->spec().process.pass == config::Pass::proxy;
  if (proxied) controller_.set_stopped(name, stopped);
  if (proxied && !stopped) {
    running_[name] = service->spec().process.listen;
  } else if (running_.contains(name)) {
    on_stopped(name);
  }
}

// An old instance may still have its routes. Only in a reload can another service have all the same ones.
void ProxiedTraffic::on_stopped(const std::string& service) {
  const std::vector<config::Listen> routes = std::move(running_.extract(service).mapped());
  controller_.set_stopped(service, true);
  const auto successor = std::ranges::find_if(running_, [&](const auto& other) {
    return std::ranges::all_of(routes, [&](const config::Listen& route) {
      return std::ranges::any_of(other.second, [&](const config::Listen& each) {
        return each.address == route.address && each.hosts == route.hosts;
      });
    });
  });
  if (successor != running_.end()) controller_.set_successor(service, successor->first);
}

Result<uint16_t> ProxiedTraffic::choose_port(const core::WorkerRef& worker) {
  proxy::Port port = KUME_TRY(proxy::choose_port(host_.runtime_dir.path + worker.service));
  return (entries_[worker.id].port = std::move(port)).number;
}

Result<> ProxiedTraffic::pass_port(const WorkerProcess& worker, os::SpawnRequest& request,
                                   std::vector<Fd>& child_ends) {
  const config::Process& process = worker.release->process;
  if (!worker.release->passes_port) return {};
  request.fds.push_back(child_ends.emplace_back(KUME_TRY(proxy::listen_on(*worker.record.port))).get());
  request.listen_pid = true;
  request.environment["LISTEN_FDS"] = "1";
  request.environment["LISTEN_FDNAMES"] = process.listen[0].name;
  return {};
}

void ProxiedTraffic::on_started(const WorkerProcess& worker, bool has_accepted) {
  Entry& entry = entries_[worker.ref.id];
  if (is_instance(worker)) return controller_.add_instance(worker.ref.id, admin_socket(worker));
  if (entry.port.number == 0) entry.port = proxy::reserve_port(*worker.record.port);
  entry.watch.emplace(
      loop_,
      proxy::PortWatch::Subject{entry.port.number, worker.record.pid, worker.record.uid,
                                [this, &worker] { return processes_.tree(worker); }, has_accepted},
      proxy::PortWatch::Callbacks{
          [this, &worker] { events_.push(worker.ref, event::Accepting{}); },
          [this, &worker] { events_.push(worker.ref, event::FoundUnhealthy{core::ending::PortTaken{}}); }});
}

void ProxiedTraffic::admit(const WorkerProcess& worker) {
  if (const auto* watch = port_watch(worker.ref.id))
    controller_.admit(worker.ref.id, worker.ref.service, watch->address());
}

void ProxiedTraffic::drain(const WorkerProcess& worker, Duration grace, std::shared_ptr<const bool> held) {
  const core::WorkerId id = worker.ref.id;
  if (!entries_.contains(id) || worker.child) return events_.push(worker.ref, event::Drained{});
  entries_.at(id).held = std::move(held);
  if (is_instance(worker)) return controller_.retire_instance(id);
  const proxy::PortWatch& watch = *port_watch(id);
  controller_.retire(id, worker.ref.service, watch.address(), watch.has_accepted() ? grace : 0s);
}

void ProxiedTraffic::on_drained(core::WorkerId id) {
  Entry& entry = entries_.at(id);
  if (!*entry.held) return events_.push(processes_.find(id)->ref, event::Drained{});
  entry.timer.emplace(loop_, [this, id] { on_drained(id); }).after(5ms);
}

void ProxiedTraffic::on_proxy_failed(core::WorkerId id, const Error& failure) {
  const WorkerProcess& instance = *processes_.find(id);
  if (failure.code != 0)
    return events_.push(instance.ref, event::FoundUnhealthy{core::ending::Unresponsive{}});
  log_.write(logs::Level::error, logs::EventKind::config, instance.ref.service, failure.message);
}

void ProxiedTraffic::on_ended(const WorkerProcess& worker) {
  const auto entry = entries_.find(worker.ref.id);
  if (entry == entries_.end()) return;
  if (entry->second.watch) entry->second.watch->stop();
  entry->second.at_end = controller_.end(worker.ref.id);
  if (!is_instance(worker)) return;
  const auto [requests, certain] = controller_.remove_instance(worker.ref.id);
  (certain ? entry->second.cut.requests : entry->second.cut.streams) = static_cast<int>(requests);
  ::unlink(admin_socket(worker).c_str());
}

void ProxiedTraffic::count_losses(core::WorkerId id, bool succeeded, std::function<void(core::Losses)> done) {
  if (!entries_.contains(id)) return done({});
  Entry& entry = entries_.at(id);
  if (entry.at_end.active == 0) return done(entry.cut);
  const auto count = [this, id, before = entry.at_end, succeeded, done = std::move(done)] {
    const proxy::ServerStats after = controller_.stats_of(id);
    const auto since = [&](uint64_t proxy::ServerStats::* counter) {
      return static_cast<int>(after.*counter - std::min(after.*counter, before.*counter));
    };
    const int requests = since(&proxy::ServerStats::unanswered);
    const int others =
        std::max(static_cast<int>(before.active) - requests - since(&proxy::ServerStats::resent), 0);
    done({requests, succeeded ? 0 : others, succeeded ? others : 0});
  };
  entry.timer.emplace(loop_, count).after(250ms);
}

void ProxiedTraffic::forget(core::WorkerId id) {
  controller_.remove(id);
  entries_.erase(id);
}

}  // namespace kume::runtime
