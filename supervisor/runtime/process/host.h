#pragma once

#include <sys/resource.h>

#include <memory>
#include <string>

#include "config/load.h"
#include "os/account.h"
#include "os/runtime_dir.h"

namespace kume::runtime {

// What every process of the cluster has in common. It never changes, so any thread may read it.
struct HostInfo {
  config::Host host;
  os::RuntimeDir runtime_dir;
  std::string state_dir;
  rlimit open_files{};  // as we inherited it, and as workers get it
};
using SharedHost = std::shared_ptr<const HostInfo>;

// What this process's environment and machine mean for the configuration at this path.
config::Host describe_host(const std::string& config);

// Makes the configuration's `state_dir`. Where the default one cannot be made, as on a container's
// read-only root, `host` and the configuration move to a temporary one, and the text says so.
Result<std::string> make_state_dir(config::Host& host, config::Config& config);

// Makes the service's KUME_STATE_DIR, private to its user.
Result<std::string> make_service_dir(const HostInfo& host, const std::string& service,
                                     const std::optional<os::Account>& account);

}  // namespace kume::runtime
