#include "core/reload.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/steps.h"

namespace kume::core {
namespace {

// Its running workers cannot carry on under the new lifecycle.
bool changes_type(const Service& service, const config::Policy& next) {
  return service.policy().oneshot != next.oneshot || service.is_scheduled() == next.schedule.empty();
}

Step remove(const std::vector<std::string>& names) {
  return {.begin = [names](Cluster& cluster) {
    for (const std::string& name : names) cluster.remove(name);
  }};
}

// Collects the steps of a reload, a service at a time in dependency order.
class Steps {
 public:
  explicit Steps(const Cluster& cluster) : cluster_(cluster) {}

  void add(const Difference& difference) {
    const std::string& name = difference.spec.name;
    const Service* old = cluster_.find(name);
    if (difference.removed) removed_.push_back(name);
    if (difference.removed || difference.stops) stopped_.push_back(name);
    if (difference.removed) return;
    if (old != nullptr && old->header().rejection)
      last_.push_back({.begin = [name](Cluster& cluster) { cluster.edit(name).forget_failed_reload(); }});
    if (!difference.is_change() && old->header().rank == difference.rank) return;
    // Its final settings come last; one that stops keeps its old ones until then.
    last_.push_back(steps::retune(difference.spec, difference.rank));
    if (difference.stops) return;

    const bool afresh =
        difference.replaced &&
        (changes_type(*old, difference.spec.policy) ||
         (old->header().mode == Mode::ended && (!old->policy().oneshot || old->header().generation == 0)));
    if (difference.replaced) await_jobs(difference);
    if (afresh) {
      list_.push_back(steps::stop({name}, false));
      const int generation = old->header().generation;
      const Step end_again{.begin = [name, generation, slots = old->slots()](Cluster& cluster) {
        cluster.edit(name).end_again(generation, slots);
      }};
      const Step start_again = steps::start({{name, generation}});
      list_.back().undo = {old->header().mode == Mode::ended ? end_again : start_again};
    }
    take_settings(old, difference,
                  difference.starts || afresh || (difference.replaced && old->policy().oneshot));
    if (difference.starts || afresh) {
      launches_.push_back({name, difference.generation});
    } else if (difference.replaced) {
      replace_workers(*old, difference);
    }
    if (difference.rescaled) rescale(*old, difference.spec.policy.workers);
  }

  std::vector<Step> finish() {
    launch();
    std::ranges::move(shrinks_, std::back_inserter(list_));
    list_.push_back(steps::stop(stopped_, false));
    list_.push_back(remove(removed_));
    std::ranges::move(last_, std::back_inserter(list_));
    return std::move(list_);
  }

 private:
  // Neighbours in the order start side by side.
  void launch() {
    if (launches_.empty()) return;
    std::vector<std::string> names;
    names.reserve(launches_.size());
    for (const steps::Launch& each : launches_) names.push_back(each.service);
    list_.push_back(steps::start(std::exchange(launches_, {})));
    list_.back().undo = {steps::stop(names, false)};
  }

  // A migration that an interrupted reload began still has to succeed first.
  void await_jobs(const Difference& difference) {
    launch();
    for (const std::string& name : difference.spec.policy.depends_on) {
      const Service* needed = cluster_.find(name);
      if (needed != nullptr && needed->policy().oneshot && !needed->is_down() && !needed->is_ready())
        list_.push_back(steps::await({name}));
    }
  }

  // All but the number of workers. A service `on_trial` fails the reload if it ends, and not the cluster.
  void take_settings(const Service* old, const Difference& difference, bool on_trial) {
    config::Service spec = difference.spec;
    spec.policy.essential = spec.policy.essential && !on_trial;
    if (old == nullptr) {
      const Header header{.rank = difference.rank, .last_generation = difference.generation};
      list_.push_back({.begin = [spec, header](Cluster& cluster) { cluster.add(spec, header); },
                       .undo = {steps::stop({spec.name}, false), remove({spec.name})}});
      return;
    }
    spec.policy.workers = old->policy().workers;
    list_.push_back(steps::retune(std::move(spec), difference.rank));
    list_.back().undo = {steps::retune(old->spec(), old->header().rank)};
  }

  void replace_workers(const Service& old, const Difference& difference) {
    list_.push_back(steps::roll(old.name(), difference.generation, true));
    // The old release comes back under the old settings.
    list_.back().undo = {steps::retune(old.spec(), old.header().rank),
                         steps::roll(old.name(), old.header().generation, true)};
    if (old.policy().oneshot && !cluster_.is_on_demand(old))
      std::ranges::move(steps::run(old.name()), std::back_inserter(list_));
  }

  void rescale(const Service& old, int workers) {
    if (workers < old.wanted()) shrinks_.push_back(steps::scale(old.name(), workers));
    if (workers <= old.wanted()) return;
    launch();
    list_.push_back(steps::scale(old.name(), workers));
    list_.back().undo = {steps::scale(old.name(), old.header().scale)};
  }

  const Cluster& cluster_;
  std::vector<Step> list_;
  std::vector<Step> shrinks_;
  std::vector<Step> last_;
  std::vector<steps::Launch> launches_;
  std::vector<std::string> stopped_;
  std::vector<std::string> removed_;
};

}  // namespace

std::vector<Difference> compare(const Cluster& cluster, const std::vector<config::Service>& services,
                                const std::function<bool(const config::Service&)>& is_outdated) {
  std::vector<Difference> differences;
  std::set<std::string> named;
  for (const config::Service& spec : services) {
    named.insert(spec.name);
    Difference& difference = differences.emplace_back(Difference{spec, static_cast<int>(differences.size())});
    const Service* old = cluster.find(spec.name);
    difference.added = old == nullptr;
    // One that is down though nobody stopped it was left so by an interrupted reload.
    difference.starts = spec.policy.autostart &&
                        (old == nullptr ||
                         (old->is_down() && (!old->policy().autostart || !old->header().stopped_by_command)));
    if (old == nullptr) continue;

    difference.stops = !spec.policy.autostart && old->policy().autostart && !old->is_down();
    difference.replaced =
        !old->is_down() && !difference.stops && (changes_type(*old, spec.policy) || is_outdated(spec));
    difference.rescaled = spec.policy.workers != old->policy().workers;
    config::Service rest = spec;
    rest.policy.workers = old->policy().workers;
    if (difference.replaced) rest.process = old->spec().process;
    difference.retuned = rest != old->spec();
  }

  // Dependencies come earlier in the list, so one pass from its end finds all that must start too.
  std::set<std::string> needed;
  for (Difference& difference : std::views::reverse(differences)) {
    const Service* old = cluster.find(difference.spec.name);
    const bool down = old == nullptr || old->is_down();
    if (down && needed.contains(difference.spec.name) &&
        !(old != nullptr && old->header().stopped_by_command)) {
      difference.starts = true;
    }
    const auto& depends_on = difference.spec.policy.depends_on;
    if (difference.starts) needed.insert(depends_on.begin(), depends_on.end());
  }

  for (const Service* old : cluster.in_order()) {
    if (!named.contains(old->name())) differences.push_back({.spec = old->spec(), .removed = true});
  }
  return differences;
}

std::string describe(const Difference& difference) {
  std::string text;
  const auto say = [&](bool applies, const std::string& what) {
    if (applies) text += (text.empty() ? difference.spec.name + ": " : ", ") + what;
  };
  say(difference.added, "add");
  say(difference.removed, "stop and remove");
  say(difference.starts, "start");
  say(difference.stops, "stop");
  say(difference.replaced, "replace its workers");
  say(difference.rescaled, fmt::format("scale to {}", difference.spec.policy.workers));
  say(difference.retuned, "change its settings");
  return text;
}

std::vector<Step> reload_steps(const Cluster& cluster, const std::vector<Difference>& differences) {
  Steps steps(cluster);
  for (const Difference& difference : differences) steps.add(difference);
  return steps.finish();
}

}  // namespace kume::core
