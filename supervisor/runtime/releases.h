#pragma once

#include "core/cluster.h"
#include "runtime/process/release.h"
#include "runtime/traffic/listeners.h"

namespace kume::runtime {

// The generations that are in use. One's listeners stay open while a worker of it may yet be spawned.
class Releases {
 public:
  using Sockets = std::optional<std::vector<std::shared_ptr<Socket>>>;

  Releases(keeper::Link& keeper, Listeners& listeners) : keeper_(keeper), listeners_(listeners) {}

  std::shared_ptr<const Release> find(const std::string& service, int generation) const;
  // Its listeners, unless it is closed.
  Sockets sockets(const std::string& service, int generation) const;

  // Saves it. With `open` it also acquires its listeners, and is kept closed if that fails.
  Result<> add(Release release, bool open);
  // Lets go of what these services no longer need, and closes the listeners that nothing else does.
  void prune(const core::Cluster& cluster, const std::set<std::string>& services);

 private:
  struct Entry {
    std::shared_ptr<const Release> release;
    Sockets sockets;
  };

  const Entry* entry(const std::string& service, int generation) const;

  keeper::Link& keeper_;
  Listeners& listeners_;
  std::map<std::string, std::map<int, Entry>> entries_;
};

}  // namespace kume::runtime
