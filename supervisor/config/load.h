#pragma once

#include <string>
#include <vector>

#include "common/result.h"
#include "config/spec.h"

namespace kume::config {

inline constexpr size_t kMaxServices = 10000;

// The facts about this machine and process that loading a configuration depends on.
struct Host {
  Environment environment;  // the supervisor's own
  std::string bin_dir;      // where the supervisor's program is
  std::string state_dir;    // when the file names none
  int cpus = 1;             // for `workers: auto`
  bool is_init = false;     // the supervisor is PID 1
  // A service with an env file that cannot be opened is no error, but loads as incomplete.
  bool allow_incomplete = false;
  bool generated_file = false;  // errors name no place in it
  // If set, it gives the YAML for a file in another format.
  Result<std::string> (*translate)(const std::string& path) = nullptr;

  // The variable KUME_BIN. It holds the example worker, which is not on the PATH, and links to the
  // supervisor.
  std::string kume_bin() const { return bin_dir.substr(0, bin_dir.rfind('/')) + "/lib/kume/bin"; }
};

// Whether the service was loaded without one of its env files (see Host::allow_incomplete). Any setting may
// depend on that file, so it must be loaded again before it runs.
inline bool is_incomplete(const Service& service) { return service.process.command == Command{}; }

// Reads the file at the absolute `path`, with those it includes. The error lists every error, one to a
// line, as `file:line:column: message`. `warnings` gets lines of that form for what is valid but
// probably not meant, whether or not there are errors.
Result<Config> load(const std::string& path, const Host& host, std::vector<std::string>* warnings = nullptr);

// The same, but since a warning often explains an error, as with `listen: $PORT`, the error includes them.
Result<Config> load_with_warnings(const std::string& path, const Host& host,
                                  std::vector<std::string>& warnings);

// The same, for text that is not saved yet.
Result<Config> load_text(const std::string& path, std::string text, const Host& host);

}  // namespace kume::config
