#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/monitor.h"
#include "common/result.h"
#include "config/spec.h"
#include "logs/event.h"
#include "os/runtime_dir.h"
#include "server/access.h"
#include "server/backend.h"

namespace kume::server {

// What the servers need from a configuration, with its files already read.
struct Settings {
  std::optional<gid_t> control_group;
  std::optional<Address> address;               // `status.listen`
  std::optional<api::MonitorSettings> monitor;  // unset if none is needed
  std::string monitor_program;
  std::string event_log_dir;  // empty if there are no log files
};

// Looks up the group, loads the certificate, and reads or creates the token file. Any of these may block,
// so it is not for the supervising thread; any other may call it.
Result<Settings> prepare_settings(const config::Config& config, const os::RuntimeDir& runtime_dir);

// The control socket and the one for the monitor, on threads of their own. Its calls come from the
// supervising thread, and none waits for a client.
class Server {
 public:
  // Listens on the runtime directory's control socket, for its owner and root.
  static Result<std::unique_ptr<Server>> open(Backend& backend, const os::RuntimeDir& runtime_dir);
  // Gives finished replies a moment to reach their clients, then closes everything.
  virtual ~Server() = default;

  // Binds what has changed, and reads no file. On an error nothing changes.
  virtual Result<> configure(Settings settings) = 0;
  // Makes the sockets again, with the same mode and group, after the runtime directory has been
  // deleted and recreated. Open connections stay.
  virtual Result<> rebind_control_socket() = 0;
  // Adds to the recent events that clients can read and follow.
  virtual void publish(const logs::Event& event) = 0;
};

// What `prepare_settings` would refuse in the certificate and the token. It binds and creates nothing.
std::vector<std::string> check_settings(const config::Config& config);

}  // namespace kume::server
