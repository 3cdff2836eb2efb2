#pragma once

#include "core/cluster.h"
#include "runtime/releases.h"

// Working out what a `deploy` or a `rollback` means: which link, which directory, which services.
namespace kume::runtime {

// A copy of what must be known of a service, for a thread of the pool.
struct Deployed {
  std::string name;
  std::shared_ptr<const config::Process> process;
  bool named = false;    // by the command
  bool lasting = false;  // it is up, and no oneshot
  bool rolling = false;  // to a new generation
  bool refused = false;  // its last rollout was
  std::shared_ptr<const Release> accepted;
  std::shared_ptr<const Release> previous;
};

Result<std::vector<Deployed>> list_deployed(const core::Services& services, const Releases& releases,
                                            const Command& command);

// These may hang on a filesystem.
std::string dir_of(const std::string& service, const config::Process& process, const HostInfo& host);
deploys::Link link_of(const std::string& service, const config::Process& process, const HostInfo& host);
Result<core::Move> find_destination(const Command& command, const std::vector<Deployed>& services,
                                    const HostInfo& host);
// The release that the services behind the link run, which a move to `dir` would leave.
std::string find_origin(const std::string& link, const std::string& dir,
                        const std::vector<Deployed>& services, const HostInfo& host);

}  // namespace kume::runtime
