#pragma once

#include "runtime/process/worker_processes.h"
#include "runtime/releases.h"
#include "runtime/sensors/schedules.h"
#include "runtime/state/saved.h"
#include "runtime/traffic/answers.h"
#include "runtime/traffic/listeners.h"
#include "runtime/traffic/proxied.h"
#include "server/backend.h"

namespace kume::runtime {

struct StatusSources {
  const core::Cluster& cluster;
  const SupervisorState& supervisor;
  const os::RuntimeDir& runtime_dir;
  const keeper::Link& keeper;
  const WorkerProcesses& processes;
  const ProxiedTraffic& proxied;
  const AnswerCounts& answers;
  const Listeners& listeners;
  const Schedules& schedules;
  const Releases& releases;
  const std::string& state_dir;
};

api::Status take_snapshot(const StatusSources& sources, const server::Scope& scope);

}  // namespace kume::runtime
