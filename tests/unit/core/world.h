#pragma once

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <stdexcept>

#include "core/cluster.h"
#include "core/plan.h"

// A cluster on a fake clock, with fake processes that do only what a test tells them to.
namespace kume::core::test {

using namespace std::chrono_literals;

inline config::Service spec(const std::string& name, int workers = 1,
                            std::vector<std::string> depends_on = {}) {
  return {.name = name,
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
  bool draining = false;
  bool signalled = false;
  bool killed = false;
  bool ended = false;  // and not yet swept
};

struct World {
  Cluster cluster;
  TimePoint now{1000h};
  std::map<WorkerId, Process> processes;
  std::vector<Report::Kind> reports;
  std::list<Plan> plans;
  bool prompt = true;  // drains and sweeps end at once
  WorkerId last_id = 0;

  void start(const config::Service& service) {
    cluster.add(service, {.rank = static_cast<int>(cluster.services().size())});
    cluster.edit(service.name).start(cluster.edit(service.name).next_generation());
    settle();
  }

  Plan& run(std::vector<Step> steps) {
    Plan& plan = plans.emplace_back(std::move(steps));
    settle();
    return plan;
  }

  void settle() {
    for (int round = 0; round < 1000; ++round) {
      for (const Action& action : cluster.step(now)) perform(action);
      bool moved = cluster.needs_step();
      for (Plan& plan : plans) moved = moved || plan.advance(cluster);
      if (!moved && !cluster.needs_step()) return;
    }
    throw std::logic_error("the cluster does not settle");
  }

  void perform(const Action& action) {
    if (const auto* report = std::get_if<Report>(&action.what)) return reports.push_back(report->kind);
    if (const auto* spawn = std::get_if<Spawn>(&action.what)) {
      if (action.worker <= std::exchange(last_id, action.worker))
        throw std::logic_error("an id was used twice");
      if (!cluster.find(action.service)->may_spawn(spawn->generation))
        throw std::logic_error("its listeners may be closed");
      processes[action.worker] = {action.service, action.slot, spawn->generation};
      return;
    }
    Process& process = processes.at(action.worker);
    process.signalled = process.signalled || std::holds_alternative<Signal>(action.what);
    process.killed = process.killed || std::holds_alternative<Kill>(action.what);
    if (std::holds_alternative<Drain>(action.what)) {
      process.draining = true;
      if (prompt) cluster.edit(action.service).drained(action.slot, action.worker, now);
    }
    if (std::holds_alternative<Sweep>(action.what) && prompt) sweep(action.worker);
  }

  void sweep(WorkerId id) {
    const Process process = processes.extract(id).mapped();
    cluster.edit(process.service).last_words(process.slot, id, {"last words of " + std::to_string(id)}, "");
    cluster.edit(process.service).gone(process.slot, id);
  }

  // Moves the clock on, stopping at each deadline as the supervisor's timer would.
  void pass(Duration time) {
    const TimePoint until = now + time;
    for (auto next = cluster.deadline(); next && *next <= until; next = cluster.deadline()) {
      now = std::max(now, *next);
      settle();
      if (cluster.deadline() == next) throw std::logic_error("a deadline has no effect");
    }
    now = until;
    settle();
  }

  void ready(WorkerId id) {
    cluster.edit(processes.at(id).service).ready(processes.at(id).slot, id, now);
    settle();
  }

  void exit(WorkerId id, int value, Exit::Kind kind = Exit::Kind::code) {
    Process& process = processes.at(id);
    process.ended = true;
    cluster.edit(process.service)
        .exited(process.slot, {.kind = kind, .value = value, .reason = "ended", .worker = id, .at = now});
    settle();
  }

  std::vector<WorkerId> running(const std::string& service) const {
    std::vector<WorkerId> ids;
    for (const auto& [id, process] : processes) {
      if (process.service == service && !process.ended) ids.push_back(id);
    }
    return ids;
  }

  // Every process does as a good one would, once: it gets ready, or obeys its signal.
  void cooperate() {
    for (const auto& [id, process] : std::map(processes)) {
      if (!processes.contains(id) || processes.at(id).ended) continue;
      const bool finishes =
          process.signalled || process.killed || cluster.find(process.service)->policy().oneshot;
      finishes ? exit(id, 0) : ready(id);
    }
  }

  const Service& operator[](const std::string& name) const { return *cluster.find(name); }
  int reported(Report::Kind kind) const { return static_cast<int>(std::ranges::count(reports, kind)); }
};

}  // namespace kume::core::test
