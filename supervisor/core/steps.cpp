#include "core/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

namespace kume::core::steps {
namespace {

Failure failed(const std::string& service, const std::string& what, const Exit* exit) {
  if (exit == nullptr) return {fmt::format("{}: {}", service, what)};
  return {fmt::format("{}: {}: its worker {}{}{}", service, what, exit->reason,
                      exit->hint.empty() ? "" : "\n", exit->hint),
          exit->last_lines};
}

Failure interrupted(const Service& service) {
  return {service.name() + ": interrupted, as the service was stopped"};
}

Progress started(const Cluster& cluster, const Service& service) {
  if (service.is_down()) return interrupted(service);
  if (service.header().mode == Mode::waiting) {
    const Service* needed = cluster.dead_end(service);
    if (needed == nullptr) return Pending{};
    return Failure{fmt::format("{}: not started yet: it waits for {}", service.name(), needed->name())};
  }
  const FirstTry result = service.first_try();
  if (result == FirstTry::pending) return Pending{};
  if (result == FirstTry::succeeded) return Done{};
  return failed(service.name(), service.policy().oneshot ? "failed" : "failed to start", service.failure());
}

// What a failed rollout left.
std::string aftermath(const Service& service) {
  int old = 0;
  int rejected = 0;
  for (const Slot& slot : service.slots()) {
    if (!slot.incumbent || !slot.incumbent->is<Ready>()) continue;
    ++(slot.incumbent->generation == service.header().generation ? old : rejected);
  }
  if (old == service.wanted()) return "the previous release is still running";
  if (old + rejected == 0) return "the previous release is not running either";
  return fmt::format("the previous release is running in {} of {} slots, and the rest keep trying", old,
                     service.wanted());
}

}  // namespace

Step start(std::vector<Launch> launches) {
  // Each service is looked at until it has an outcome, and then no more.
  struct Tally {
    size_t next = 0;
    Failure failures;
  };
  const auto tally = std::make_shared<Tally>();
  const auto shared = std::make_shared<std::vector<Launch>>(std::move(launches));
  return {.begin =
              [shared](Cluster& cluster) {
                for (const Launch& launch : *shared) cluster.edit(launch.service).start(launch.generation);
              },
          .check = [shared, tally](Cluster& cluster) -> Progress {
            Failure& all = tally->failures;
            for (; tally->next < shared->size(); ++tally->next) {
              const Service* service = cluster.find((*shared)[tally->next].service);
              Progress progress = service != nullptr ? started(cluster, *service) : Done{};
              if (std::holds_alternative<Pending>(progress)) return progress;
              if (auto* failure = std::get_if<Failure>(&progress)) {
                // The one whose output is shown comes last, just above it.
                const bool shown = all.last_lines.empty();
                const std::string gap = all.message.empty() ? "" : "\n";
                all.message.insert(shown ? all.message.size() : 0,
                                   shown ? gap + failure->message : failure->message + gap);
                if (shown) all.last_lines = std::move(failure->last_lines);
              }
            }
            return all.message.empty() ? Progress(Done{}) : all;
          }};
}

Step await(const std::vector<std::string>& services) {
  std::vector<Launch> launches;
  launches.reserve(services.size());
  for (const std::string& name : services) launches.push_back({name});
  return {.check = start(std::move(launches)).check};
}

Step stop(std::vector<std::string> services, bool by_command) {
  const auto left = std::make_shared<std::vector<std::string>>(std::move(services));
  return {.begin =
              [left, by_command](Cluster& cluster) {
                for (const std::string& name : *left) cluster.edit(name).stop(by_command);
              },
          .check = [left](Cluster& cluster) -> Progress {
            for (; !left->empty(); left->pop_back()) {
              const Service* service = cluster.find(left->back());
              if (service == nullptr || !service->is_down()) continue;
              if (service->header().mode == Mode::closing || service->has_processes()) return Pending{};
            }
            return Done{};
          }};
}

Step roll(const std::string& service, int generation, bool in_reload) {
  const auto was_stopped = std::make_shared<bool>();
  return {.begin =
              [=](Cluster& cluster) {
                *was_stopped = cluster.find(service)->is_down();
                if (cluster.find(service)->header().generation != generation)
                  cluster.edit(service).roll(generation, in_reload);
              },
          .check = [=](Cluster& cluster) -> Progress {
            const Service& rolled = *cluster.find(service);
            if (rolled.header().rollout) return Pending{};
            if (rolled.is_down() && !*was_stopped) return interrupted(rolled);
            if (rolled.header().generation == generation) return Done{};
            const auto& rejection = rolled.header().rejection;
            Failure failure = failed(service, "the new release failed", rejection ? &*rejection : nullptr);
            failure.message += fmt::format("\n{}: {}", service, aftermath(rolled));
            return failure;
          }};
}

std::vector<Step> run(const std::string& service) {
  const Step finish{.check = [=](Cluster& cluster) -> Progress {
    if (cluster.find(service)->is_down()) return interrupted(*cluster.find(service));
    return cluster.find(service)->has_processes() ? Progress(Pending{}) : Done{};
  }};
  const Step again{.begin =
                       [=](Cluster& cluster) {
                         cluster.edit(service).start(std::nullopt);
                         cluster.edit(service).run_again();
                       },
                   .check = await({service}).check};
  return {finish, again};
}

Step scale(const std::string& service, std::optional<int> workers) {
  const auto before = std::make_shared<int>();
  return {.begin =
              [=](Cluster& cluster) {
                *before = cluster.find(service)->wanted();
                cluster.edit(service).scale(workers);
              },
          .check = [=](Cluster& cluster) -> Progress {
            const Service& scaled = *cluster.find(service);
            if (static_cast<int>(scaled.slots().size()) > scaled.wanted()) return Pending{};
            if (scaled.header().mode != Mode::active || scaled.wanted() <= *before) return Done{};
            if (scaled.first_try() == FirstTry::pending) return Pending{};
            const bool added =
                std::all_of(scaled.slots().begin() + *before, scaled.slots().end(),
                            [](const Slot& slot) { return slot.first_try == FirstTry::succeeded; });
            return added ? Progress(Done{}) : failed(service, "failed to grow", scaled.failure());
          }};
}

Step retune(config::Service spec, int rank) {
  return {.begin = [spec = std::move(spec), rank](Cluster& cluster) {
    cluster.edit(spec.name).retune(spec, rank);
  }};
}

}  // namespace kume::core::steps
