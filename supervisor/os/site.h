#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/fd.h"
#include "common/result.h"

namespace kume::os {

// The directory where one cluster keeps its sockets. It follows from the configuration's path and the
// user alone, never from the file's contents or the environment.
struct Site {
  std::string config;  // absolute, symlinks unresolved
  std::string dir;
  uid_t owner = 0;

  std::string control_socket() const { return dir + "/control.sock"; }
  std::string keeper_socket() const { return dir + "/keeper.sock"; }
  std::string ledger() const { return dir + "/ledger"; }
  std::string notify_socket(uint32_t worker) const { return fmt::format("{}/{}.notify", dir, worker); }
  std::string peer_table(const std::string& service) const { return dir + "/" + service + ".peers"; }
};

enum class Presence {
  none,
  supervised,  // a supervisor holds the site; its socket may be missing for a moment as it starts or upgrades
  unsupervised,  // only the keeper and the workers are there
  abandoned,     // both have died, and workers may be left
};

// The path from the root, with its symlinks unresolved, even those that $PWD passes through.
std::string absolute_path(const std::string& path);

// A short name for the configuration, unique to its path.
std::string site_name(const std::string& config);

// This user's directory for sites; made if missing.
Result<std::string> site_root();

// The site in use for this configuration: the caller's own, else root's, else another user's.
std::optional<Site> find_site(const std::string& config);
Presence presence(const Site& site);

struct Claim {
  Site site;
  Fd lock;  // the site is ours while any copy of this is open
};

// Whether its configuration was generated for a single command, by `run`.
bool runs_one_command(const Site& site);

// Makes and locks this user's site. An error if another supervisor has it.
Result<Claim> claim_site(const std::string& config);
// Deletes the site's files after a clean shutdown.
void clear_site(const Site& site);

}  // namespace kume::os
