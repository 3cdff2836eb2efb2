#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/result.h"
#include "config/spec.h"
#include "control/backend.h"
#include "os/runtime_dir.h"

namespace kume::control {

// The control socket and the `status.listen` server, on threads of their own. Its calls come from the
// supervising thread, and none waits for a client.
class Server {
 public:
  // Listens on the runtime directory's control socket, for its owner and root.
  static Result<std::unique_ptr<Server>> open(Backend& backend, const os::RuntimeDir& runtime_dir);
  // Gives finished replies a moment to reach their clients, then closes everything.
  virtual ~Server() = default;

  // Applies `status`, `control_group` and `state_dir` (the token's home). On an error nothing changes.
  virtual Result<> configure(const config::Config& config) = 0;
  // Adds to the recent events that clients can read and follow.
  virtual void publish(const logs::Event& event) = 0;
};

// What `configure` would refuse in the certificate and the token. It binds and creates nothing.
std::vector<std::string> find_faults(const config::Config& config);

}  // namespace kume::control
