#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "api/command.h"
#include "api/status.h"

// What the HTTP servers may ask of the supervisor.
namespace kume::server {

// The services that a snapshot must hold. It holds them all if one of `names` is not a service's name, so
// a client's globs are never matched on the supervising thread.
struct Scope {
  bool all = true;
  std::vector<std::string> names;

  static Scope none() { return {.all = false}; }
  static Scope of(const std::vector<std::string>& globs) { return {globs.empty(), globs}; }
};

// Called on the supervising thread, so neither may block. `finish` comes once, last. For `shutdown` it
// comes just before the supervisor exits, and for `upgrade` just before it becomes the new binary.
struct Reply {
  std::function<void(std::string line)> progress;
  std::function<void(api::Outcome)> finish;
};

// Any thread may call these. `snapshot` waits for the supervising thread, and gives nothing if that has
// ended or does not answer within a few seconds.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::optional<api::Status> snapshot(const Scope& scope) = 0;
  // The answer to /api/setup; see runtime/service_setup.h. Empty if there is no such service. It waits as
  // `snapshot` does.
  virtual std::optional<std::string> setup(const std::string& /*service*/, bool /*with_variables*/) {
    return "";
  }
  virtual void submit(api::Command command, Reply reply) = 0;
};

}  // namespace kume::server
