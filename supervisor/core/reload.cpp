#include "core/reload.h"

#include <algorithm>
#include <ranges>

namespace kume::core {
namespace {

// Its running workers cannot carry on under the new lifecycle.
bool changes_type(const Service& service, const config::Policy& next) {
  return service.policy().oneshot != next.oneshot || service.is_scheduled() == next.schedule.empty();
}

bool is_proxied(const config::Service& spec) { return spec.process.pass == config::Pass::proxy; }

// Whether a running service's clients go from its workers to the proxy, or the other way, on an address that
// stays.
bool changes_path(const Services& services, const Difference& difference) {
  const Service* old = services.find(difference.name);
  if (!difference.replaced || !old->is_up() || is_proxied(old->spec()) == is_proxied(difference.spec))
    return false;
  return std::ranges::any_of(old->spec().process.listen, [&](const config::Listen& listen) {
    return std::ranges::count(difference.spec.process.listen, listen.address, &config::Listen::address) > 0;
  });
}

// Collects the steps of a reload, a service at a time in dependency order.
class Steps {
 public:
  explicit Steps(const Services& services) : services_(services) {}

  void add(const Difference& difference) {
    const std::string& name = difference.name;
    const Service* old = services_.find(name);
    if (difference.removed) removed_.push_back(name);
    if (difference.removed || difference.stops) stopped_.push_back(name);
    if (difference.removed) return;
    if (old != nullptr && old->state().rejection) last_.push_back({task::ForgetRejection{name, true}});
    if (!difference.is_any() && old->state().rank == difference.rank) return;
    // Its final settings come last; one that stops keeps its old ones until then.
    last_.push_back({task::Retune{difference.spec, difference.rank}});
    if (difference.stops) return;

    const bool ended = old != nullptr && old->state().mode == Mode::ended;
    const bool afresh =
        difference.replaced && (changes_type(*old, difference.spec.policy) ||
                                (ended && (!old->policy().oneshot || old->state().generation == 0)));
    if (difference.replaced) await_jobs(difference);
    if (afresh) {
      const int generation = old->state().generation;
      list_.push_back({task::Stop{{name}},
                       {ended ? Task(task::SetEnded{name, generation, old->slots()})
                              : task::Start{{{name, generation}}}}});
    }
    take_settings(old, difference,
                  difference.starts || afresh || (difference.replaced && old->policy().oneshot));
    if (difference.starts || afresh) {
      launches_.push_back({name, difference.generation});
    } else if (difference.replaced) {
      replace_workers(*old, difference);
    }
    if (difference.rescaled) rescale(*old, difference.workers);
  }

  // Starts those that have been added so far. Neighbours in the order start side by side.
  void launch() {
    if (launches_.empty()) return;
    await_drains();
    task::Stop undo;
    for (const task::Launch& each : launches_) undo.services.push_back(each.service);
    list_.push_back({task::Start{std::exchange(launches_, {})}, {std::move(undo)}});
  }

  std::vector<Step> finish() {
    launch();
    if (!shrinks_.empty() || !stopped_.empty()) {
      list_.push_back({task::AwaitDrained{rolled_}});
      std::ranges::move(shrinks_, std::back_inserter(list_));
      list_.push_back({task::Stop{stopped_}});
      list_.push_back({task::Remove{removed_}});
    }
    std::ranges::move(last_, std::back_inserter(list_));
    list_.push_back({task::AwaitDrained{rolled_}});
    list_[0].undo.emplace_back(task::AwaitDrained{rolled_});
    return std::move(list_);
  }

 private:
  // What is started or run next may count on the old workers being gone.
  void await_drains() {
    if (!draining_.empty()) list_.push_back({task::AwaitDrained{std::exchange(draining_, {})}});
  }

  // A migration that is running already still has to succeed first.
  void await_jobs(const Difference& difference) {
    launch();
    for (const std::string& name : difference.spec.policy.depends_on) {
      const Service* needed = services_.find(name);
      if (needed != nullptr && needed->policy().oneshot && !needed->is_down() && !needed->is_ready())
        list_.push_back({task::Start{{{name}}, true}});
    }
  }

  // All but the number of workers. A service `on_trial` fails the reload if it ends, and not the cluster.
  void take_settings(const Service* old, const Difference& difference, bool on_trial) {
    config::Service spec = difference.spec;
    spec.policy.essential = spec.policy.essential && !on_trial;
    if (old == nullptr) {
      list_.push_back({task::Add{std::move(spec), difference.rank, difference.generation},
                       {task::Stop{{difference.name}}, task::Remove{{difference.name}}}});
      return;
    }
    spec.policy.workers = old->policy().workers;
    list_.push_back(
        {task::Retune{std::move(spec), difference.rank}, {task::Retune{old->spec(), old->state().rank}}});
  }

  void replace_workers(const Service& old, const Difference& difference) {
    // The proxy's turn does not wait for old workers to drain.
    const bool moves = changes_path(services_, difference);
    const Target target{old.name(), difference.generation};
    rolled_.push_back(target);
    if (!moves) draining_.push_back(target);
    // The old release comes back under the old settings.
    list_.push_back({task::Roll{{target}, Rollout::Kind::judged, true},
                     {task::Retune{old.spec(), old.state().rank},
                      task::Roll{{{old.name(), old.state().generation}}, Rollout::Kind::back, true}}});
    // If that fails, the new workers would run on with no proxy to feed them.
    if (moves) list_.back().undo.emplace_back(task::Stop{{old.name()}, false, old.state().generation});
    // A job that had finished is put back as finished, and does not go on trying with its old program.
    if (old.state().mode == Mode::ended) {
      list_.back().undo = {task::Stop{{old.name()}},
                           task::SetEnded{old.name(), old.state().generation, old.slots()}};
    }
    if (!old.policy().oneshot || services_.is_on_demand(old)) return;
    await_drains();
    list_.push_back({task::AwaitIdle{{old.name()}}});
    list_.push_back({task::Run{{old.name()}}});
  }

  void rescale(const Service& old, int workers) {
    if (workers < old.wanted()) shrinks_.push_back({task::Scale{old.name(), workers}});
    if (workers <= old.wanted()) return;
    launch();
    list_.push_back({task::Scale{old.name(), workers}, {task::Scale{old.name(), old.state().scale}}});
  }

  const Services& services_;
  std::vector<Step> list_;
  std::vector<Target> rolled_;
  std::vector<Target> draining_;
  std::vector<Step> shrinks_;
  std::vector<Step> last_;
  std::vector<task::Launch> launches_;
  std::vector<std::string> stopped_;
  std::vector<std::string> removed_;
};

}  // namespace

std::vector<Difference> compare(const Services& services, const std::vector<config::Service>& specs,
                                const std::set<std::string>& outdated) {
  std::vector<Difference> differences;
  differences.reserve(specs.size());
  std::set<std::string> named;
  for (const config::Service& spec : specs) {
    named.insert(spec.name);
    const int rank = static_cast<int>(differences.size());
    Difference& difference =
        differences.emplace_back(Difference{{spec.name, spec.policy.workers}, spec, rank});
    const Service* old = services.find(spec.name);
    difference.added = old == nullptr;
    // One that is down though nobody stopped it was left so by an interrupted reload.
    difference.starts = spec.policy.autostart &&
                        (old == nullptr ||
                         (old->is_down() && (!old->policy().autostart || !old->state().stopped_by_command)));
    if (old == nullptr) continue;

    difference.stops = !spec.policy.autostart && old->policy().autostart && !old->is_down();
    difference.replaced = !old->is_down() && !difference.stops &&
                          (changes_type(*old, spec.policy) || outdated.contains(spec.name));
    difference.rescaled = spec.policy.workers != old->policy().workers;
    config::Service rest = spec;
    rest.policy.workers = old->policy().workers;
    if (difference.replaced) rest.process = old->spec().process;
    difference.retuned = rest != old->spec();
  }

  // Dependencies come earlier in the list, so one pass from its end finds all that must start too.
  std::set<std::string> needed;
  for (Difference& difference : std::views::reverse(differences)) {
    const Service* old = services.find(difference.name);
    if (needed.contains(difference.name) &&
        (old == nullptr || (old->is_down() && !old->state().stopped_by_command)))
      difference.starts = true;
    const auto& depends_on = difference.spec.policy.depends_on;
    if (difference.starts) needed.insert(depends_on.begin(), depends_on.end());
  }

  for (const Service* old : services.in_order()) {
    if (!named.contains(old->name()))
      differences.push_back({{.name = old->name(), .removed = true}, old->spec()});
  }
  return differences;
}

const Difference* find_leaving_proxy(const Services& services, const std::vector<Difference>& differences) {
  const auto found = std::ranges::find_if(differences, [&](const Difference& each) {
    return changes_path(services, each) && !is_proxied(each.spec);
  });
  return found != differences.end() ? &*found : nullptr;
}

// The proxy cannot give back a request that it has accepted, so it takes up new listeners and routes only
// when the workers behind them have passed. Meanwhile the clients of a service that moves behind it wait in
// the listener.
std::vector<Step> reload_steps(const Services& services, const std::vector<Difference>& differences) {
  const auto goes_first = [](const Difference& each) {
    return is_proxied(each.spec) && each.needs_generation();
  };
  const Service* running = services.find(config::kProxyService);
  auto left = running == nullptr || running->is_up() ? std::ranges::count_if(differences, goes_first) : 0;
  const Difference* proxy = nullptr;
  Steps steps(services);
  for (const Difference& difference : differences) {
    left > 0 && difference.name == config::kProxyService ? void(proxy = &difference) : steps.add(difference);
    if (!goes_first(difference) || --left != 0 || proxy == nullptr) continue;
    steps.launch();
    steps.add(*proxy);
    steps.launch();
  }
  return steps.finish();
}

}  // namespace kume::core
