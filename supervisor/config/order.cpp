#include <algorithm>
#include <unordered_map>
#include <utility>

#include "config/rules.h"
#include "config/text.h"

namespace kume::config {
namespace {

struct Edge {
  size_t target;
  Place place;
};

// For each service, those that start before it. Drops repeated names from `depends_on` and `after`.
std::vector<std::vector<Edge>> find_edges(std::vector<PlacedService>& services, Problems& problems) {
  std::unordered_map<std::string_view, size_t> indices;
  std::vector<std::string> names;
  for (const PlacedService& placed : services) {
    indices.emplace(placed.service.name, names.size());
    names.push_back(placed.service.name);
  }
  std::vector<std::vector<Edge>> edges(services.size());
  std::vector<size_t> last_named_by(services.size(), services.size());
  const auto add_edges = [&](size_t from, bool needed) {
    Service& service = services[from].service;
    std::vector<std::string>& kept = needed ? service.policy.depends_on : service.policy.after;
    if (kept.empty()) return;
    const std::vector<std::string> wanted = std::exchange(kept, {});
    const auto items = services[from].node->find(needed ? "depends_on" : "after")->one_or_many();
    for (size_t i = 0; i < wanted.size() && !problems.full(); ++i) {
      if (wanted[i].empty()) continue;
      const auto found = indices.find(wanted[i]);
      if (found == indices.end()) {
        problems.report(items[i]->place, "service {} {} the unknown service {}{}", quote(service.name),
                        needed ? "depends on" : "starts after", quote(wanted[i]),
                        suggestion(wanted[i], names, "; define it, or remove the name"));
      } else if (needed && !services[found->second].service.policy.schedule.empty()) {
        problems.report(items[i]->place,
                        "service {} depends on {}, which runs only on its schedule; depend on a oneshot that "
                        "has no schedule",
                        quote(service.name), quote(wanted[i]));
      } else if (std::exchange(last_named_by[found->second], from) != from) {
        edges[from].push_back({found->second, items[i]->place});
        kept.push_back(wanted[i]);
      }
    }
  };
  for (size_t from = 0; from < services.size(); ++from) {
    add_edges(from, true);
    add_edges(from, false);
  }
  return edges;
}

struct Step {
  size_t service;
  size_t next_edge = 0;
};

// The end of `path`, from `first` on and back to it, with the middle of a long one left out.
std::string cycle_text(const std::vector<Step>& path, size_t first,
                       const std::vector<PlacedService>& services) {
  constexpr ptrdiff_t kMostShown = 20;
  const auto start = std::find_if(path.begin(), path.end(), [&](Step step) { return step.service == first; });
  std::string text;
  for (auto step = start; step != path.end() && step - start <= kMostShown; ++step) {
    text += (step - start == kMostShown ? "..." : services[step->service].service.name) + " -> ";
  }
  return text + services[first].service.name;
}

}  // namespace

std::vector<Service> in_start_order(std::vector<PlacedService> services, Problems& problems) {
  const std::vector<std::vector<Edge>> edges = find_edges(services, problems);
  enum class Mark { unseen, on_path, placed };
  std::vector<Mark> marks(services.size(), Mark::unseen);
  std::vector<Service> ordered;
  ordered.reserve(services.size());
  std::vector<Step> path;  // not the call stack, as a chain may be as long as the file
  for (size_t root = 0; root < services.size(); ++root) {
    if (marks[root] == Mark::unseen) path.push_back({root});
    while (!path.empty()) {
      Step& step = path.back();
      marks[step.service] = Mark::on_path;
      if (step.next_edge == edges[step.service].size()) {
        marks[step.service] = Mark::placed;
        ordered.push_back(std::move(services[step.service].service));
        path.pop_back();
        continue;
      }
      const Edge& edge = edges[step.service][step.next_edge++];
      if (marks[edge.target] == Mark::unseen) {
        path.push_back({edge.target});
      } else if (marks[edge.target] == Mark::on_path && !problems.full()) {
        problems.report(edge.place, "dependency cycle: {}; remove one of these from depends_on or after",
                        cycle_text(path, edge.target, services));
      }
    }
  }
  return ordered;
}

}  // namespace kume::config
