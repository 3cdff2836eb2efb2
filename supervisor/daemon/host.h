#pragma once

#include <string>

#include "config/load.h"
#include "os/account.h"

namespace kume::daemon {

// What this process's surroundings mean for the configuration at this path.
config::Host describe_host(const std::string& config);

// Makes the configuration's `state_dir`. Where the default one cannot be made, as on a container's
// read-only root, `host` and the configuration move to a temporary one, and the text says so.
Result<std::string> make_state_dir(config::Host& host, config::Config& config);

// Makes the service's KUME_STATE_DIR, private to its user.
Result<std::string> make_service_dir(const config::Host& host, const config::Config& config,
                                     const std::string& service, const os::Account* account);

}  // namespace kume::daemon
