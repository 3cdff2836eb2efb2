#include "daemon/planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/steps.h"
#include "os/self.h"

namespace kume::daemon {
namespace {

using Verb = api::Command::Verb;

std::string listed(const std::vector<std::string>& names) {
  if (names.size() > 12) return fmt::format("{} services", names.size());
  return names.empty() ? "nothing" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

Result<std::vector<std::string>> Planner::select(const api::Command& command) const {
  std::vector<std::string> names;
  std::set<std::string> unmatched(command.services.begin(), command.services.end());
  const auto ordered = context_.cluster.in_order();
  for (const core::Service* service : ordered) {
    bool chosen = command.all && !(command.verb == Verb::restart &&
                                   (context_.cluster.is_on_demand(*service) || service->is_down()));
    for (const std::string& pattern : command.services) {
      if (::fnmatch(pattern.c_str(), service->name().c_str(), 0) != 0) continue;
      chosen = true;
      unmatched.erase(pattern);
    }
    if (chosen) names.push_back(service->name());
  }
  if (unmatched.empty()) return names;
  std::string known;
  for (size_t i = 0; i < std::min<size_t>(ordered.size(), 20); ++i)
    known += (i > 0 ? ", " : "") + ordered[i]->name();
  return Error{fmt::format("no service matches \"{}\"; the running configuration has {}{}",
                           *unmatched.begin(), known, ordered.size() > 20 ? " and more" : ""),
               kBadInput};
}

std::vector<std::string> Planner::with_stopped_dependencies(const std::vector<std::string>& names) const {
  std::vector<std::string> found;
  std::set<std::string> seen;
  for (std::vector<std::string> unvisited(names.rbegin(), names.rend()); !unvisited.empty();) {
    const core::Service& service = *context_.cluster.find(unvisited.back());
    unvisited.pop_back();
    if (!seen.insert(service.name()).second) continue;
    found.push_back(service.name());
    for (const std::string& name : service.policy().depends_on) {
      const core::Service* needed = context_.cluster.find(name);
      if (needed != nullptr && needed->is_down()) unvisited.push_back(name);
    }
  }
  return found;
}

Result<Order> Planner::plan(const api::Command& command) {
  if (command.verb == Verb::reload) {
    config::Host host = context_.surroundings.host;
    host.cpus = os::usable_cpus();
    std::vector<std::string> warnings;
    auto next = config::load_with_warnings(context_.surroundings.runtime_dir.config, host, warnings);
    if (!next) return Error{next.error().message, kBadInput};
    auto order = apply(*std::move(next), command.dry_run, command.prune);
    if (!order && !command.dry_run) releases_.restore_state_dirs();
    if (order) order->warnings = std::move(warnings);
    return order;
  }
  const std::vector<std::string> names = KUME_TRY(select(command));
  if (command.verb == Verb::start) return start(names, command.all);
  if (command.verb == Verb::restart) return restart(names);
  if (command.verb == Verb::stop)
    return Order{.steps = {core::steps::stop(names, true)}, .summary = "stopped " + listed(names)};

  if (command.number < 0 || command.number > config::kMaxWorkers) {
    return Error{fmt::format("a service can have 0 to {} workers", config::kMaxWorkers), kBadInput};
  }
  Order order{.summary = fmt::format("scaled {} to {}", listed(names), command.number)};
  for (const std::string& name : names) order.steps.push_back(core::steps::scale(name, command.number));
  return order;
}

Result<int> Planner::prepare(Order& order, const config::Service& spec,
                             const std::vector<config::Listen>& all) {
  auto hold = releases_.prepare(spec, all);
  if (!hold) return Error{hold.error().message, kFailed};
  return order.holds.emplace_back(*std::move(hold))->release->generation;
}

// The service as the file gives it now that its env files may be there.
Result<config::Service> Planner::load_again(const config::Service& incomplete) const {
  if (const auto files = config::read_env_files(incomplete.process, context_.surroundings.host.environment);
      !files)
    return Error{fmt::format("{}: {}", incomplete.name, files.error().message), kFailed};
  config::Host host = context_.surroundings.host;
  host.allow_incomplete = true;
  const auto loaded = config::load(context_.surroundings.runtime_dir.config, host);
  if (!loaded) return Error{loaded.error().message, kBadInput};
  const auto found = std::ranges::find(loaded->services, incomplete.name, &config::Service::name);
  return found != loaded->services.end() ? *found : incomplete;
}

// Adds a step that starts these services, and the stopped ones that they depend on.
Result<> Planner::add_start(Order& order, const std::vector<std::string>& names,
                            std::set<std::string>& started) {
  auto all = all_listeners(context_.cluster);
  std::vector<core::steps::Launch> launches;
  for (const std::string& name : with_stopped_dependencies(names)) {
    if (!started.insert(name).second) continue;
    const core::Service& service = *context_.cluster.find(name);
    // Where nothing runs, nothing ties it to the old release.
    const bool running = service.is_up() && std::ranges::any_of(service.slots(), [](const core::Slot& slot) {
                           return slot.incumbent || slot.successor;
                         });
    launches.push_back({service.name()});
    if (running) continue;
    config::Service spec = service.spec();
    if (config::is_incomplete(spec)) {
      spec = KUME_TRY(load_again(spec));
      std::ranges::copy(spec.process.listen, std::back_inserter(all));
      order.steps.push_back(core::steps::retune(spec, service.header().rank));
    }
    launches.back().generation = KUME_TRY(prepare(order, spec, all));
  }
  order.steps.push_back(core::steps::start(std::move(launches)));
  return {};
}

Result<Order> Planner::start(const std::vector<std::string>& names, bool all) {
  std::vector<std::string> chosen;
  std::vector<std::string> jobs;
  for (const std::string& name : names) {
    const core::Service& service = *context_.cluster.find(name);
    const bool armed = service.is_scheduled() && service.is_up();
    if (all && (armed || (service.policy().oneshot && service.is_ready()))) continue;
    chosen.push_back(name);
    if (armed && !service.has_processes()) jobs.push_back(name);
  }
  Order order{.summary = "started " + listed(chosen)};
  std::set<std::string> started;
  KUME_TRY(add_start(order, chosen, started));
  for (const std::string& name : jobs)
    std::ranges::move(core::steps::run(name), std::back_inserter(order.steps));
  return order;
}

// Every release is made first, so all of them see the symlinks and env files of one moment.
Result<Order> Planner::restart(const std::vector<std::string>& names) {
  Order order{.summary = "restarted " + listed(names)};
  const auto all = all_listeners(context_.cluster);
  std::set<std::string> started;
  for (const std::string& name : names) {
    const core::Service& service = *context_.cluster.find(name);
    if (service.header().mode != core::Mode::active) {
      KUME_TRY(add_start(order, {name}, started));
      if (!service.is_scheduled()) continue;
    } else {
      order.steps.push_back(core::steps::roll(name, KUME_TRY(prepare(order, service.spec(), all))));
    }
    if (service.policy().oneshot) std::ranges::move(core::steps::run(name), std::back_inserter(order.steps));
  }
  return order;
}

}  // namespace kume::daemon
