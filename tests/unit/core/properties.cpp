#include <numeric>
#include <random>

#include "catch.h"
#include "common/environment.h"
#include "world.h"

// Random commands and random misbehaviour, from fixed seeds. KUME_SEEDS sets how many.
namespace kume::core::test {
namespace {

constexpr uint64_t kMemoryLimit = 100;

class RandomRun {
 public:
  explicit RandomRun(uint64_t seed) : random_(seed), hangs_(seed % 2 == 1) {
    world_.prompt = false;
    world_.send(event::Booted{{.services = configuration()}});
  }

  // Each returns the first rule that is broken, or nothing.
  std::string misbehave() {
    for (int turn = 0; turn < 300; ++turn) {
      const auto before = serving();
      const int unhealthy = world_.reported<report::Unhealthy>();
      // Taking a worker away and back within one step replaces workers, and leaves no other trace.
      std::erase_if(scales_,
                    [&](CommandId id) { return !world_.outcomes.contains(id) || world_.outcomes[id]; });
      const bool harmless = (pick(6) == 0 ? command() : event()) && scales_.size() < 2 &&
                            world_.reported<report::Unhealthy>() == unhealthy;
      world_.settle();
      if (std::string broken = check(); !broken.empty()) return broken;
      for (const auto& [name, count] : serving()) {
        const Service& service = world_[name];
        const bool holds = harmless && service.state().mode == Mode::active && service.policy().overlap &&
                           !service.policy().oneshot && before.contains(name);
        if (holds && count < std::min(before.at(name), service.wanted())) return name + " lost capacity";
      }
    }
    return "";
  }

  std::string recover() {
    world_.broken.clear();
    const auto ended = [](const auto& each) { return each.second.has_value(); };
    for (int round = 0; round < 5000 && !std::ranges::all_of(world_.outcomes, ended); ++round) behave();
    if (!std::ranges::all_of(world_.outcomes, ended)) return "a command never ends";
    for (int round = 0; round < 30; ++round) behave();
    const int unhealthy = world_.reported<report::Unhealthy>();
    for (int round = 0; round < 10; ++round) behave();
    if (world_.reported<report::Unhealthy>() != unhealthy) return "a healthy worker was replaced";
    for (const auto& [name, service] : world_.services().all()) {
      if (service.state().rollout) return name + " is still rolling";
      const size_t running = world_.running(name).size();
      const bool lasting = service.state().mode == Mode::active && !service.policy().oneshot;
      const auto given_up = std::ranges::count_if(service.slots(), [](const Slot& slot) {
        return !slot.current && std::holds_alternative<NoRestart>(slot.restart);
      });
      if (running != static_cast<size_t>(lasting ? service.wanted() - given_up : 0))
        return name + " has the wrong number of workers";
      for (const WorkerId id : world_.running(name)) {
        if (world_.processes.at(id).generation != service.state().generation)
          return name + " mixes generations";
      }
    }
    if (std::string broken = check_sickness_is_found(); !broken.empty()) return broken;
    world_.shut_down();
    for (int round = 0; round < 20; ++round) behave();
    return world_.cluster->has_finished() && world_.processes.empty() ? "" : "the shutdown never ends";
  }

 private:
  int pick(size_t choices) { return static_cast<int>(random_() % choices); }

  std::vector<config::Service> configuration() {
    std::vector<config::Service> services;
    for (const char* name : {"a", "b", "c", "d"}) {
      if (!services.empty() && pick(5) == 0) continue;
      config::Service service = pick(4) == 0 ? oneshot(name) : spec(name, pick(6));
      config::Policy& policy = service.policy;
      if (!services.empty() && pick(2) == 0) policy.depends_on = {services[pick(services.size())].name};
      if (!services.empty() && pick(3) == 0) policy.after = {services[pick(services.size())].name};
      if (policy.oneshot && pick(2) == 0) policy.schedule = "@daily";
      if (pick(4) == 0) policy.restart = config::Restart::on_failure;
      if (pick(6) == 0) policy.backoff.max_restarts = 2;
      if (!policy.oneshot) add_checks(service);
      services.push_back(service);
    }
    return services;
  }

  void add_checks(config::Service& service) {
    service.policy.overlap = service.name[0] % 2 == 0;
    if (service.name[0] > 'b') service.process.listen.emplace_back();
    service.process.ready = static_cast<config::Ready>(pick(4));
    if (service.process.ready == config::Ready::probe) service.process.ready_probe = {.interval = 1s};
    if (pick(3) == 0) service.policy.health = {.interval = 5s, .failures = 2};
    if (pick(4) == 0) service.policy.batch = {100, true};
    if (pick(4) == 0) service.process.watchdog = 50s;
    if (pick(4) == 0) service.policy.max_memory = kMemoryLimit;
  }

  // True if no worker was harmed.
  bool command() {
    const auto& all = world_.services().all();
    const std::string name = std::next(all.begin(), pick(all.size()))->first;
    // Saves come whatever else is under way.
    if (pick(4) == 0) world_.run({.verb = Verb::restart, .services = {name}, .watched = true});
    const int choice = pick(19);
    if (choice == 0) world_.run(Verb::stop, name);
    if (choice == 1 && world_[name].is_scheduled()) world_.send(event::ScheduleDue{name});
    if (choice == 2) world_.replace_supervisor();
    if (choice == 3) world_.broken = pick(3) == 0 ? std::set{name} : std::set<std::string>();
    if (choice < 4 || (!world_.cluster->commands().empty() && pick(4) != 0)) return choice != 0;

    if (choice < 7) {
      world_.run(Verb::start, name);
    } else if (choice < 10) {
      const bool everything = pick(3) == 0;
      world_.run({.verb = Verb::restart,
                  .services = std::vector(everything ? 0 : 1, name),
                  .all = everything,
                  .parallel = pick(2) == 0});
    } else if (choice < 12) {
      world_.run({.verb = Verb::scale, .services = {name}, .number = pick(6)});
      scales_.push_back(world_.last_command);
    } else if (choice == 12) {
      const bool restart = pick(2) == 0;
      world_.run({.verb = restart ? Verb::restart : Verb::stop, .services = {name}, .slot = pick(3)});
      scales_.insert(scales_.end(), restart ? 0 : 2, world_.last_command);
      return restart;
    } else if (choice < 17) {
      const Verb verb = choice < 15 ? Verb::deploy : Verb::rollback;
      Move move{"/current", "/next", "", std::to_string(world_.last_command)};
      for (const auto& [each, service] : all) {
        const ServiceState& state = service.state();
        if (pick(5) != 0)
          move.services[each] = verb == Verb::deploy ? 0 : pick(2) == 0 ? state.previous : state.generation;
      }
      world_.send(event::Commanded{++world_.last_command, {.verb = verb}, move});
      world_.outcomes[world_.last_command];
    } else {
      world_.outdated = {"a", "b", "c", "d"};
      std::vector<config::Service> next = configuration();
      for (config::Service& service : next) {
        if (!world_.cluster->commands().empty() || !all.contains(service.name) || pick(2) == 0) continue;
        if (all.at(service.name).policy().oneshot != service.policy.oneshot) continue;
        service.process = all.at(service.name).spec().process;
        world_.outdated.erase(service.name);
      }
      world_.reload(std::move(next));
    }
    return true;
  }

  bool event() {
    if (world_.processes.empty() || pick(6) == 0) {
      world_.pass(pick(10) == 0 ? Duration(40s) : pick(1500) * 1ms);
      return true;
    }
    const auto [id, process] = *std::next(world_.processes.begin(), pick(world_.processes.size()));
    const int choice = pick(20);
    if (process.ended) {
      world_.sweep(id);
    } else if (process.signalled || process.killed || choice < 2) {
      world_.exit(id, pick(2));
      return process.draining;
    } else if (choice == 2) {
      pick(2) == 0 ? world_.send(id, event::TriggeredWatchdog{})
                   : void(world_.processes.at(id).memory = kMemoryLimit + 1);
    } else if (choice == 3) {
      const bool fails = pick(2) == 0;
      if (fails && hangs_) world_.send(id, event::Unanswered{20, 20});
      if (!fails || !hangs_) world_.send(id, event::Answered{20, fails ? 20U : 0U});
    } else if (choice < 8 && process.probe) {
      world_.answer_probe(id, false);
    } else if (process.draining) {
      world_.send(id, event::Drained{});
    } else {
      world_.push(id, event::FedWatchdog{});
      world_.ready(id);
    }
    return true;
  }

  void behave() {
    for (auto& [id, process] : world_.processes) {
      process.memory = 0;
      world_.push(id, event::FedWatchdog{});
    }
    world_.cooperate();
    for (const auto& [id, process] : std::map(world_.processes)) {
      if (process.ended) world_.sweep(id);
    }
    world_.pass(16s);
  }

  // Whatever has happened before, every check that a worker's settings call for is still being made.
  std::string check_sickness_is_found() {
    std::set<WorkerId> checked;
    for (auto& [id, process] : world_.processes) {
      const Service& service = world_[process.service];
      const config::Service& spec = service.spec_of(*service.find(process.slot, id));
      if (spec.policy.health || spec.policy.max_memory || spec.process.watchdog) checked.insert(id);
      process.memory = kMemoryLimit + 1;
    }
    for (int round = 0; round < 12; ++round) {
      for (const WorkerId id : checked) {
        if (world_.processes.at(id).probe) world_.answer_probe(id, false);
      }
      world_.pass(5s);
    }
    for (const Report& each : world_.reports) {
      if (std::holds_alternative<report::Unhealthy>(each.what)) checked.erase(each.worker.id);
    }
    return checked.empty() ? "" : "a sick worker goes unnoticed";
  }

  std::map<std::string, int> serving() const {
    std::map<std::string, int> counts;
    for (const auto& [name, service] : world_.services().all()) {
      counts[name] = static_cast<int>(std::count_if(service.slots().begin(),
                                                    service.slots().begin() + service.wanted_slots(),
                                                    std::mem_fn(&Slot::is_serving)));
      // Taking a surplus slot away may leave only ones that were not ready yet.
      if (std::ranges::any_of(service.slots(), &Slot::is_stopped)) counts.erase(name);
      if (service.wanted() != std::exchange(wanted_[name], service.wanted())) counts.erase(name);
      if (service.state().mode != Mode::active) counts.erase(name);
    }
    return counts;
  }

  std::string check() const {
    size_t known = 0;
    for (const auto& [name, service] : world_.services().all()) {
      for (const Slot& slot : service.slots()) for_each_worker(slot, [&](const Worker&) { ++known; });
    }
    if (known != world_.processes.size()) return "a worker was invented or forgotten";

    std::map<std::pair<std::string, int>, int> accepting;
    std::map<std::pair<std::string, int>, int> alive;
    for (const auto& [id, process] : world_.processes) {
      const Worker* worker = world_.services().find(WorkerRef{process.service, process.slot, id});
      if (worker == nullptr) return "a worker was forgotten";
      const Service& service = world_[process.service];
      if (process.ended) continue;
      if (worker->is<Starting>() && process.admitted && !service.policy().oneshot)
        return "a worker was admitted before it was ready";
      if (worker->is<Ready>() && process.observed && !process.admitted)
        return "a ready worker was not admitted";
      if (++alive[{process.service, process.slot}] > 1 && !service.policy().overlap)
        return "workers overlap that may not";
      if (process.draining) continue;
      if (++accepting[{process.service, process.slot}] > 2) return "a slot has three workers";
      if (process.slot >= service.wanted() || !service.is_up()) return "an unwanted worker was not retired";
    }
    return "";
  }

  std::mt19937_64 random_;
  bool hangs_;  // a bad release gives no answers, in place of 5xx
  World world_;
  std::vector<CommandId> scales_;
  mutable std::map<std::string, int> wanted_;
};

}  // namespace

TEST_CASE("under random events no worker is lost or doubled, capacity holds, and it always settles") {
  std::vector<uint64_t> seeds(whole_number(environment("KUME_SEEDS")).value_or(150));
  std::iota(seeds.begin(), seeds.end(), 0);
  seeds.insert(seeds.end(), {1508, 2336, 3452});  // each once found a fault
  for (const uint64_t seed : seeds) {
    CAPTURE(seed);
    RandomRun run(seed);
    std::string broken = run.misbehave();
    if (broken.empty()) broken = run.recover();
    CAPTURE(broken);
    REQUIRE(broken.empty());
  }
}

}  // namespace kume::core::test
