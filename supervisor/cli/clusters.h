#pragma once

#include <string>
#include <vector>

#include "api/client.h"

// The clusters on this machine that the caller may see.
namespace kume::cli {

struct Cluster {
  os::RuntimeDir runtime_dir;  // its `config` is empty if nothing tells it
  api::Status status;          // empty if there is `trouble`
  std::string trouble;         // why there is no status

  std::string user() const;  // the name of the supervisor's
};

// With `names`, the status may hold nothing but the services' names, which spares measuring every worker.
enum class Detail { names, all };

// Asks them all at once, and waits a few seconds at most. They come sorted by configuration, without those
// that have ended or that the caller may not use.
std::vector<Cluster> ask_clusters(const std::vector<os::RuntimeDir>& runtime_dirs, Detail detail);
// The same for one configuration.
std::vector<Cluster> ask_cluster_of(const std::string& config, Detail detail);

// The caller's own, without asking any of them.
std::vector<os::RuntimeDir> own_clusters();

}  // namespace kume::cli
