#pragma once

#include "core/cluster.h"
#include "keeper/link.h"
#include "runtime/process/release.h"

// The supervisor's state, as records at the keeper.
namespace kume::runtime {

// The supervisor's process, which an upgrade keeps.
struct SupervisorState {
  std::string default_state_dir;
  pid_t pid = 0;
  TimePoint started;
  int upgrades = 0;
  std::optional<WallTime> upgraded_at;  // set only on the way into an upgrade
};

void save(keeper::Link& link, const SupervisorState& state);
void save(keeper::Link& link, const core::Cluster& cluster, const core::Changes& changes);
void save(keeper::Link& link, const Release& release);
void save(keeper::Link& link, const os::Listener& listener);
void forget(keeper::Link& link, const Release& release);
void forget(keeper::Link& link, const os::Listener& listener);

struct Saved {
  SupervisorState supervisor;
  core::SavedCluster cluster;
  std::vector<Release> releases;
  std::vector<os::Listener> listeners;
  std::map<core::WorkerId, keeper::Process> processes;
  keeper::Records records;  // with the fds that the fields above have not taken
};

// An error if the records are of a later format version, or damaged.
Result<Saved> restore(keeper::Records records);

// The records' text alone, as one document: what a new binary must be able to read before an upgrade.
std::string pack(const keeper::Link& link);
Result<keeper::Records> unpack(std::string_view document);

}  // namespace kume::runtime
