#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume::os {

// The directory where one cluster keeps its sockets. It follows from the configuration's path and the
// user alone, never from the file's contents or the environment.
struct RuntimeDir {
  std::string config;  // absolute, symlinks unresolved
  std::string path;
  uid_t owner = 0;

  std::string control_socket() const { return path + "/control.sock"; }
  std::string keeper_socket() const { return path + "/keeper.sock"; }
  std::string attach_socket() const { return path + "/attach.sock"; }
  std::string pid_table() const { return path + "/ledger"; }
  std::string proxy_dir() const { return path + "/@proxy"; }
  std::string notify_socket(uint32_t worker) const { return fmt::format("{}/{}.notify", path, worker); }
  std::string peer_table(const std::string& service) const { return path + "/" + service + ".peers"; }
};

enum class Presence {
  none,
  supervised,    // a supervisor holds the runtime_dir; its socket may be missing for a moment as it starts or
                 // upgrades
  unsupervised,  // only the keeper and the workers are there
  abandoned,     // both have died, and workers may be left
};

// The path from the root, with its symlinks unresolved, even those that $PWD passes through.
std::string absolute_path(const std::string& path);

// A short name for the configuration, unique to its path.
std::string instance_name(const std::string& config);

// This user's directory for runtime directories; made if missing.
Result<std::string> runtime_root();

// The runtime directory in use for this configuration: the caller's own, else root's, else another user's.
std::optional<RuntimeDir> find_runtime_dir(const std::string& config);
// Every runtime directory that the caller can find, in use or not. A `config` is empty if it was not
// recorded.
std::vector<RuntimeDir> list_runtime_dirs();
Presence presence(const RuntimeDir& runtime_dir);

struct InstanceLock {
  RuntimeDir runtime_dir;
  Fd lock;  // the runtime_dir is ours while any copy of this is open
};

// Whether its configuration was generated for a single command, by `run`.
bool runs_one_command(const RuntimeDir& runtime_dir);

// Makes and locks this user's runtime directory. An error if another supervisor has it.
Result<InstanceLock> lock_instance(const std::string& config);
// Makes the directory, and the one above it, where either is missing.
Result<> make_runtime_dir(const RuntimeDir& runtime_dir);
// Makes and locks the directory again if it has been deleted. An error if another process has locked it.
Result<> renew_lock(InstanceLock& instance);
// Deletes the runtime directory's files after a clean shutdown.
void remove_runtime_dir(const RuntimeDir& runtime_dir);

}  // namespace kume::os
