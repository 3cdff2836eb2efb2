#include <random>

#include "catch.h"
#include "common/environment.h"
#include "core/reload.h"
#include "core/steps.h"
#include "world.h"

// Random commands and random misbehaviour, from fixed seeds. KUME_SEEDS sets how many.
namespace kume::core::test {
namespace {

class Storm {
 public:
  explicit Storm(uint64_t seed) : random_(seed) {
    world_.prompt = false;
    for (const config::Service& service : configuration()) world_.start(service);
  }

  // Each returns the first rule that is broken, or nothing.
  std::string rage() {
    for (int turn = 0; turn < 300; ++turn) {
      const auto before = serving();
      const bool harmless = pick(6) == 0 ? command() : event();
      world_.settle();
      if (std::string broken = check(); !broken.empty()) return broken;
      for (const auto& [name, count] : serving()) {
        const Service& service = world_[name];
        const bool holds = harmless && service.header().mode == Mode::active && service.policy().overlap &&
                           !service.policy().oneshot && before.contains(name);
        if (holds && count < std::min(before.at(name), service.wanted())) return name + " lost capacity";
      }
    }
    return "";
  }

  std::string calm_down() {
    for (int round = 0; round < 200; ++round) behave();
    if (!std::ranges::all_of(world_.plans, &Plan::has_finished)) return "a command never ends";
    for (const auto& [name, service] : world_.cluster.services()) {
      if (service.header().rollout) return name + " is still rolling";
      const size_t running = world_.running(name).size();
      const bool lasting = service.header().mode == Mode::active && !service.policy().oneshot;
      const auto resting = std::ranges::count_if(service.slots(), [](const Slot& slot) {
        return !slot.incumbent && std::holds_alternative<Rest>(slot.vacancy);
      });
      if (running != static_cast<size_t>(lasting ? service.wanted() - resting : 0))
        return name + " has the wrong number of workers";
      for (const WorkerId id : world_.running(name)) {
        if (world_.processes.at(id).generation != service.header().generation)
          return name + " mixes generations";
      }
    }
    world_.cluster.shut_down(0);
    for (int round = 0; round < 20; ++round) behave();
    return world_.cluster.has_finished() && world_.processes.empty() ? "" : "the shutdown never ends";
  }

 private:
  int pick(size_t choices) { return static_cast<int>(random_() % choices); }

  std::vector<config::Service> configuration() {
    std::vector<config::Service> services;
    for (const char* name : {"a", "b", "c", "d"}) {
      if (!services.empty() && pick(5) == 0) continue;
      config::Service service = pick(4) == 0 ? oneshot(name) : spec(name, pick(6));
      if (!services.empty() && pick(2) == 0)
        service.policy.depends_on = {services[pick(services.size())].name};
      if (!services.empty() && pick(3) == 0) service.policy.after = {services[pick(services.size())].name};
      if (service.policy.oneshot && pick(2) == 0) service.policy.schedule = "@daily";
      if (!service.policy.oneshot) service.policy.overlap = name[0] % 2 == 0;
      if (pick(4) == 0) service.policy.restart = config::Restart::on_failure;
      if (pick(6) == 0) service.policy.backoff.max_restarts = 2;
      services.push_back(service);
    }
    return services;
  }

  // As in the supervisor, commands take turns, but a stop does not wait. True if no worker was harmed.
  bool command() {
    const std::string name =
        std::next(world_.cluster.services().begin(), pick(world_.cluster.services().size()))->first;
    Service& service = world_.cluster.edit(name);
    world_.plans.remove_if([](const Plan& plan) { return plan.has_finished(); });
    const int choice = pick(12);
    if (choice == 0) world_.run({steps::stop({name}, true)});
    if (choice == 1 && service.is_scheduled()) world_.cluster.due(name);
    if (choice < 2 || !world_.plans.empty()) return true;

    if (choice < 5) {
      world_.run({steps::start(
          {{name, service.has_processes() ? std::nullopt : std::optional(service.next_generation())}})});
    } else if (choice < 8) {
      world_.run(service.policy().oneshot ? steps::run(name)
                                          : std::vector{steps::roll(name, service.next_generation())});
    } else if (choice < 10) {
      world_.run({steps::scale(name, pick(6))});
    } else {
      auto differences = compare(world_.cluster, configuration(), [&](const auto&) { return pick(2) == 0; });
      for (Difference& each : differences)
        each.generation = each.added ? 1 : world_.cluster.edit(each.spec.name).next_generation();
      world_.run(reload_steps(world_.cluster, differences));
    }
    return true;
  }

  bool event() {
    if (world_.processes.empty() || pick(6) == 0) {
      world_.pass(pick(10) == 0 ? Duration(40s) : pick(1500) * 1ms);
      return true;
    }
    const auto [id, process] = *std::next(world_.processes.begin(), pick(world_.processes.size()));
    Service& service = world_.cluster.edit(process.service);
    const int choice = pick(20);
    if (process.ended) {
      world_.sweep(id);
    } else if (process.signalled || process.killed || choice < 2) {
      world_.exit(id, pick(2));
      return process.draining;
    } else if (choice == 2) {
      service.condemn(process.slot, id, "health", "", world_.now);
      return false;
    } else if (process.draining) {
      service.drained(process.slot, id, world_.now);
    } else {
      world_.ready(id);
    }
    return true;
  }

  void behave() {
    world_.cooperate();
    for (const auto& [id, process] : std::map(world_.processes)) {
      if (process.ended) world_.sweep(id);
    }
    world_.pass(16s);
  }

  std::map<std::string, int> serving() const {
    std::map<std::string, int> counts;
    for (const auto& [name, service] : world_.cluster.services()) {
      int& count = counts[name];
      for (int i = 0; i < std::min<int>(service.wanted(), service.slots().size()); ++i) {
        count += service.slots()[i].incumbent && service.slots()[i].incumbent->is<Ready>() ? 1 : 0;
      }
      // Taking a surplus slot away may leave only ones that were not ready yet.
      if (service.wanted() != wanted_[name]) counts.erase(name);
      wanted_[name] = service.wanted();
    }
    return counts;
  }

  std::string check() const {
    size_t known = 0;
    for (const auto& [name, service] : world_.cluster.services()) {
      for (const Slot& slot : service.slots()) for_each_worker(slot, [&](const Worker&) { ++known; });
    }
    if (known != world_.processes.size()) return "a worker was invented or forgotten";

    std::map<std::pair<std::string, int>, int> accepting;
    std::map<std::pair<std::string, int>, int> alive;
    for (const auto& [id, process] : world_.processes) {
      const Service* service = world_.cluster.find(process.service);
      if (service == nullptr || service->find(process.slot, id) == nullptr) return "a worker was forgotten";
      if (process.ended) continue;
      if (++alive[{process.service, process.slot}] > 1 && !service->policy().overlap)
        return "workers overlap that may not";
      if (process.draining) continue;
      if (++accepting[{process.service, process.slot}] > 2) return "a slot has three workers";
      if (process.slot >= service->wanted() || !service->is_up()) return "an unwanted worker was not retired";
    }
    return "";
  }

  std::mt19937_64 random_;
  World world_;
  mutable std::map<std::string, int> wanted_;
};

}  // namespace

TEST_CASE("under random events no worker is lost or doubled, capacity holds, and it always settles") {
  const uint64_t seeds = whole_number(environment("KUME_SEEDS")).value_or(150);
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Storm storm(seed);
    std::string broken = storm.rage();
    if (broken.empty()) broken = storm.calm_down();
    CAPTURE(broken);
    REQUIRE(broken.empty());
  }
}

}  // namespace kume::core::test
