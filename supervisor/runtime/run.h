#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/load.h"
#include "os/runtime_dir.h"

// The ways into the supervisor. Each prints its own errors and returns an exit status.
namespace kume::runtime {

// Supervises the configuration at the absolute path `config`. With `detach`, that goes on in the
// background and this returns when start-up ends.
int run(const std::string& config, bool detach);

// Stops what a dead supervisor left at the runtime directory: in order, or with SIGKILL at once.
int stop_leftovers(const os::RuntimeDir& runtime_dir, bool kill);

// The keeper, the check before an upgrade and an upgraded supervisor all enter by `main` too. Nothing if
// this process is none of those.
std::optional<int> run_internal(int argc, char** argv);

// Loads the configuration as `run` would.
Result<config::Config> load_config(const std::string& config);

struct Checked {
  config::Config config;
  // What this machine lacks for it, such as programs and users. `run` refuses each.
  std::vector<std::string> missing;
  std::vector<std::string> warnings;       // each with its place in the file
  std::vector<std::string> unenforceable;  // `resources` and `sandbox` that would be refused here
};

// Loads it, and looks up what it names. It binds and creates nothing. The error lists every fault of the
// file itself.
Result<Checked> check_config(const std::string& config, bool generated = false);

}  // namespace kume::runtime
