#pragma once

#include "common/event_loop.h"
#include "core/cluster.h"
#include "daemon/journal.h"
#include "daemon/release.h"
#include "daemon/saved.h"
#include "keeper/link.h"
#include "os/ledger.h"
#include "os/site.h"
#include "os/spawn.h"

namespace kume::daemon {

// What the parts of the supervisor share. All of it belongs to the supervising thread.
struct Context {
  Context(const os::Claim& claim, os::Spawner& own_spawner, os::Ledger own_ledger,
          Surroundings own_surroundings)
      : surroundings(std::move(own_surroundings)),
        spawner(own_spawner),
        ledger(std::move(own_ledger)),
        cluster(ledger.last_id() + 1),
        journal(loop),
        keeper(loop, spawner, claim, [this](std::string message) {
          journal.write(logs::Level::warning, "keeper", "", std::move(message));
        }) {}

  EventLoop loop;
  Surroundings surroundings;
  Root root;
  os::Spawner& spawner;
  os::Ledger ledger;
  core::Cluster cluster;
  Journal journal;
  keeper::Link keeper;
};

}  // namespace kume::daemon
