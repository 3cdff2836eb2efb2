#pragma once

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

#include "core/cluster.h"

// A cluster on a fake clock, with fake processes that do only what a test tells them to.
namespace kume::core::test {

using namespace std::chrono_literals;
using Verb = Command::Verb;
using WorkerEvent = decltype(event::OfWorker::what);

// Its workers are ready when a test says so.
inline config::Service spec(const std::string& name, int workers = 1,
                            std::vector<std::string> depends_on = {}) {
  return {.name = name,
          .process = {.command = {.line = "v1"}, .ready = config::Ready::notify},
          .policy = {.workers = workers,
                     .depends_on = std::move(depends_on),
                     .success_codes = {0},
                     .backoff = {100ms, 30s, 10s},
                     .overlap = true,
                     .min_uptime = 1s,
                     .start_timeout = 60s,
                     .drain_timeout = 30s,
                     .stop_signal = SIGTERM,
                     .stop_timeout = 30s}};
}

inline config::Service oneshot(const std::string& name, std::vector<std::string> depends_on = {}) {
  config::Service job = spec(name, 1, std::move(depends_on));
  job.policy.oneshot = true;
  job.policy.overlap = false;
  job.policy.restart = config::Restart::never;
  return job;
}

struct Process {
  std::string service;
  int slot = 0;
  int generation = 0;
  bool observed = false;  // it has the preloaded library
  bool said_ready = false;
  bool admitted = false;
  bool draining = false;
  bool signalled = false;
  bool killed = false;
  bool ended = false;                 // and not yet swept
  std::optional<ProbePurpose> probe;  // that awaits its verdict
  uint64_t memory = 0;
};

struct World {
  std::unique_ptr<Cluster> cluster = std::make_unique<Cluster>();
  TimePoint now{1000h};
  std::map<WorkerId, Process> processes;
  std::vector<Report> reports;
  std::map<CommandId, std::optional<Outcome>> outcomes;
  std::vector<config::Service> file;  // what a reload reads
  std::set<std::string> outdated;
  std::set<std::string> broken;  // services that cannot be prepared
  bool prompt = true;            // drains and sweeps end at once
  WorkerId last_id = 0;
  CommandId last_command = 0;
  std::vector<Event> events;
  SavedCluster saved;  // kept up to date from the changes alone

  void send(Event event) {
    events.push_back(std::move(event));
    settle();
  }
  void push(WorkerId id, WorkerEvent what);
  void send(WorkerId id, WorkerEvent what) {
    push(id, std::move(what));
    settle();
  }

  void start(const config::Service& service) { send(event::Booted{{.services = {service}}, {service.name}}); }
  // The outcome is set once the command has ended.
  const std::optional<Outcome>& run(Command command) {
    send(event::Commanded{++last_command, std::move(command)});
    return outcomes[last_command];
  }
  const std::optional<Outcome>& run(Verb verb, const std::string& service) { return run({verb, {service}}); }
  const std::optional<Outcome>& reload(std::vector<config::Service> services) {
    file = std::move(services);
    return run({.verb = Verb::reload, .prune = true});
  }
  void shut_down() { send(event::Terminated{SIGTERM}); }

  // Steps until no action calls for another.
  void settle();
  // Moves the clock on, stopping at each deadline as the supervisor's timer would.
  void pass(Duration time);
  // The supervisor dies, and another goes on from the saved state, which has been through JSON.
  void replace_supervisor();

  void ready(WorkerId id);
  void exit(WorkerId id, Ending how);
  void exit(WorkerId id, int code) { exit(id, ending::Code{code}); }
  void answer_probe(WorkerId id, bool passed);
  void sweep(WorkerId id);
  // Every process does as a good one would, once: it gets ready, or obeys its signal.
  void cooperate();

  std::vector<WorkerId> running(const std::string& service) const;
  const Services& services() const { return cluster->services(); }
  const Service& operator[](const std::string& name) const { return *services().find(name); }
  template <class What>
  int reported() const {
    return static_cast<int>(std::ranges::count_if(
        reports, [](const Report& each) { return std::holds_alternative<What>(each.what); }));
  }

 private:
  void perform(const Action& action);
  void perform(const action::OnWorker& action);
  void save(const Changes& changes);

  std::set<std::pair<std::string, int>>
      closed_;  // generations whose listeners the supervisor would have closed
};

inline bool succeeded(const std::optional<Outcome>& outcome) { return outcome && outcome->failures.empty(); }

}  // namespace kume::core::test
