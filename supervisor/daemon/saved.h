#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/cluster.h"
#include "daemon/release.h"
#include "keeper/link.h"
#include "os/listener.h"

// The supervisor's state, as records at the keeper.
namespace kume::daemon {

// What belongs to no one service.
struct Root {
  config::Config config;  // as last applied, without its services
  std::string default_state_dir;
  pid_t pid = 0;
  TimePoint started;
  int upgrades = 0;
  std::optional<WallTime> upgraded_at;  // set only on the way into an upgrade
  bool shutting_down = false;
};

void save(keeper::Link& link, const Root& root);
void save(keeper::Link& link, const Release& release);
void save(keeper::Link& link, const os::Listener& listener);
void save(keeper::Link& link, const core::Service& service, const core::Changes& changes);
void forget(keeper::Link& link, const Release& release);
void forget(keeper::Link& link, const os::Listener& listener);
void forget_service(keeper::Link& link, const std::string& name);

struct SavedService {
  config::Service spec;
  core::Header header;
  std::vector<core::Slot> slots;
};

struct SavedProcess {
  keeper::Process record;
  std::vector<Fd> fds;
};

struct Saved {
  Root root;
  std::map<std::string, SavedService> services;
  std::vector<Release> releases;
  std::vector<os::Listener> listeners;
  std::map<core::WorkerId, SavedProcess> processes;
  Fd spool;
  std::vector<Fd> event_pipe;
};

// An error if the records are of another format version, or damaged.
Result<Saved> restore(keeper::Records records);

// The records' text alone, as one document: what a new binary must be able to read before an upgrade.
std::string pack(const keeper::Link& link);
Result<keeper::Records> unpack(std::string_view document);

}  // namespace kume::daemon
