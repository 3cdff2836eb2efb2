#pragma once

#include "common/event_loop.h"
#include "core/cluster.h"
#include "daemon/journal.h"
#include "daemon/release.h"
#include "daemon/saved.h"
#include "keeper/link.h"
#include "os/pid_table.h"
#include "os/runtime_dir.h"
#include "os/spawn.h"

namespace kume::daemon {

// What the parts of the supervisor share. All of it belongs to the supervising thread.
struct Context {
  Context(const os::InstanceLock& claim, os::Spawner& own_spawner, os::PidTable own_ledger,
          Surroundings own_surroundings)
      : surroundings(std::move(own_surroundings)),
        spawner(own_spawner),
        pid_table(std::move(own_ledger)),
        cluster(pid_table.last_id() + 1),
        journal(loop),
        keeper(loop, spawner, claim, [this](std::string message) {
          journal.write(logs::Level::warning, logs::EventKind::keeper, "", std::move(message));
        }) {}

  EventLoop loop;
  Surroundings surroundings;
  Root root;
  os::Spawner& spawner;
  os::PidTable pid_table;
  core::Cluster cluster;
  Journal journal;
  keeper::Link keeper;
};

}  // namespace kume::daemon
