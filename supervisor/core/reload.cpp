#include "core/reload.h"

#include <fmt/core.h>

#include <algorithm>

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

// Takes on the new settings, but for the number of workers.
Step take_settings(const Service* old, const Difference& difference) {
  if (old == nullptr) {
    const Header header{.rank = difference.rank, .last_generation = difference.generation};
    return {.begin = [spec = difference.spec, header](Cluster& cluster) { cluster.add(spec, header); },
            .undo = {steps::stop({difference.spec.name}, false), remove({difference.spec.name})}};
  }
  config::Service spec = difference.spec;
  spec.policy.workers = old->policy().workers;
  Step step = steps::retune(std::move(spec), difference.rank);
  step.undo = {steps::retune(old->spec(), old->header().rank)};
  return step;
}

std::vector<Step> replace_workers(const Service& old, const Difference& difference) {
  Step roll = steps::roll(old.name(), difference.generation);
  // The old release comes back under the old settings.
  roll.undo = {steps::retune(old.spec(), old.header().rank),
               steps::roll(old.name(), old.header().generation)};
  std::vector<Step> list{std::move(roll)};
  if (old.policy().oneshot && !old.is_scheduled())
    std::ranges::move(steps::run(old.name()), std::back_inserter(list));
  return list;
}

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
    difference.starts =
        spec.policy.autostart && (old == nullptr || (!old->policy().autostart && old->is_down()));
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
  for (auto difference = differences.rbegin(); difference != differences.rend(); ++difference) {
    const Service* old = cluster.find(difference->spec.name);
    const bool down = old == nullptr || old->is_down();
    if (down && needed.contains(difference->spec.name) &&
        !(old != nullptr && old->header().stopped_by_command)) {
      difference->starts = true;
    }
    const auto& depends_on = difference->spec.policy.depends_on;
    if (difference->starts) needed.insert(depends_on.begin(), depends_on.end());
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
  std::vector<Step> list;
  std::vector<Step> last;
  std::vector<steps::Launch> launches;
  std::vector<std::string> stopped;
  std::vector<std::string> removed;
  // Neighbours in the order start side by side.
  const auto launch = [&] {
    if (launches.empty()) return;
    std::vector<std::string> names;
    names.reserve(launches.size());
    for (const auto& each : launches) names.push_back(each.service);
    list.push_back(steps::start(std::exchange(launches, {})));
    list.back().undo = {steps::stop(names, false)};
  };

  for (const Difference& difference : differences) {
    const std::string& name = difference.spec.name;
    const Service* old = cluster.find(name);
    if (difference.removed) removed.push_back(name);
    if (difference.removed || difference.stops) stopped.push_back(name);
    if (difference.removed) continue;
    if (!difference.is_change() && old->header().rank == difference.rank) continue;

    const bool afresh =
        difference.replaced && (changes_type(*old, difference.spec.policy) ||
                                (old->header().mode == Mode::ended && !old->policy().oneshot));
    if (difference.replaced) launch();
    if (afresh) {
      list.push_back(steps::stop({name}, false));
      if (old->header().mode != Mode::ended)
        list.back().undo = {steps::start({{name, old->header().generation}})};
    }
    list.push_back(take_settings(old, difference));
    if (difference.starts || afresh) {
      launches.push_back({name, difference.generation});
    } else if (difference.replaced) {
      std::ranges::move(replace_workers(*old, difference), std::back_inserter(list));
    }
    if (difference.rescaled) {
      const int workers = difference.spec.policy.workers;
      Step scale = steps::scale(name, workers);
      scale.undo = {steps::scale(name, old->header().scale)};
      if (workers > old->wanted()) list.push_back(std::move(scale));
      if (workers < old->wanted()) last.push_back(steps::scale(name, workers));
      last.push_back(steps::retune(difference.spec, difference.rank));
    }
  }
  launch();
  std::ranges::move(last, std::back_inserter(list));
  list.push_back(steps::stop(stopped, false));
  list.push_back(remove(removed));
  return list;
}

}  // namespace kume::core
