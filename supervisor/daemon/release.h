#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/invocation.h"
#include "config/load.h"
#include "daemon/program.h"
#include "os/runtime_dir.h"
#include "os/spawn.h"

namespace kume::daemon {

// What a generation runs: a service's settings, and all that was looked up for them when it was made.
struct Release {
  int generation = 0;
  config::Service spec;
  config::Environment files;           // from `env_file`
  std::optional<os::Account> account;  // unset to run as ourselves
  Location location;                   // slot 0's
  std::string state_dir;
  Fd program;  // see hold_program

  uid_t uid() const { return account ? account->uid : ::geteuid(); }
  gid_t gid() const { return account ? account->gid : ::getegid(); }
};

// What every process of the cluster has in common.
struct Surroundings {
  config::Host host;
  os::RuntimeDir runtime_dir;
  rlimit open_files{};  // as we inherited it, and as workers get it
};

// Gives the service's KUME_STATE_DIR, for its user (null for ourselves).
using StateDirSource = std::function<Result<std::string>(const os::Account*)>;

// Reads the env files, and finds the user, directory and program.
Result<Release> resolve_release(const config::Service& spec, const Surroundings& surroundings,
                                const StateDirSource& state_dir);

// The same, only to see whether it can be done. It creates nothing.
Result<> check_service(const config::Service& spec, const Surroundings& surroundings,
                       const std::string& state_dir);

// One slot's view of a release.
class Invocation {
 public:
  Invocation(const Release& release, const Surroundings& surroundings, int slot,
             std::optional<int> peer = {});

  config::Variables variables() const { return {surroundings_.host.environment, release_.files, provided_}; }
  Result<config::Environment> environment() const;

  // A request to run `command` in the release's directory, as its user, with its limits. With
  // `original`, a program whose file has been replaced is run from the held one.
  Result<os::SpawnRequest> request(const config::Command& command, config::Environment environment,
                                   bool original = false) const;

 private:
  const Release& release_;
  const Surroundings& surroundings_;
  config::Environment provided_;
};

}  // namespace kume::daemon
