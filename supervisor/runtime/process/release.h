#pragma once

#include <optional>
#include <string>

#include "config/invocation.h"
#include "deploys/link.h"
#include "os/listener.h"
#include "os/spawn.h"
#include "runtime/process/host.h"
#include "runtime/process/program.h"

namespace kume::runtime {

// What a generation runs, with all that was looked up when it was made. It never changes, so any thread may
// read it.
struct Release {
  std::string service;
  int generation = 0;
  config::Process process;
  config::Environment files;           // from `env_file`
  std::optional<os::Account> account;  // unset to run as ourselves
  Location location;                   // slot 0's
  bool loads_library = true;           // false for a Go, static or setuid program
  bool passes_port = false;            // behind the proxy, a worker's own port is bound for it
  std::string state_dir;
  std::vector<os::ListenerOptions> listeners;
  Fd program;          // see hold_program
  deploys::Link link;  // as it led then
  std::string commit;

  const std::string& root() const { return link.path.empty() ? location.dir : link.target; }
  // For the BlockingPool, so that a generation whose mount hangs holds up no other.
  std::string pool_key(std::string_view job) const {
    return fmt::format("{}/{}/{}", job, service, generation);
  }
  uid_t uid() const { return account ? account->uid : ::geteuid(); }
  gid_t gid() const { return account ? account->gid : ::getegid(); }
};

// Reads the env files, and finds the user, directory and program. It may hang on a filesystem. With
// `dry_run` it creates nothing.
Result<Release, StartError> resolve_release(const config::Service& spec, const HostInfo& host, bool dry_run);

// An error if this machine cannot enforce the `resources` or the `sandbox`.
Result<> check_enforceable(const config::Process& process);

// One slot's view of a release.
class Invocation {
 public:
  Invocation(const Release& release, const HostInfo& host, int slot, std::optional<int> peer = {},
             std::optional<uint16_t> port = {});

  config::Variables variables() const { return {host_.host.environment, release_.files, provided_}; }
  Result<config::Environment> environment() const;

  // Where `command` runs, and from which file. It may hang on a filesystem. With `keep_original`, a program
  // whose file has been replaced is run from the one that the release holds.
  Result<Target, StartError> find(const config::Command& command, bool keep_original = false) const;
  // The same for a worker's own command, for which it also makes the cgroup.
  Result<Target, StartError> find_for_worker(os::Tag tag, bool keep_original) const;
  // A request to run `command` as the release's user, with its limits. It still needs `set_target`.
  Result<os::SpawnRequest> request(const config::Command& command) const;
  void set_target(os::SpawnRequest& request, Target target) const;

 private:
  const Release& release_;
  const HostInfo& host_;
  config::Environment provided_;
};

}  // namespace kume::runtime
