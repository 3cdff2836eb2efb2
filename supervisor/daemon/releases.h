#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/context.h"
#include "daemon/sockets.h"

namespace kume::daemon {

// A release with its listeners open: all that it takes to spawn a worker.
struct OpenRelease {
  std::shared_ptr<const Release> release;
  std::vector<os::ListenerOptions> options;
  std::vector<std::shared_ptr<Socket>> sockets;
};

// The generations that are in use. One stays open while its service may spawn it, or a command holds it;
// its release stays while a worker holds that.
class Releases {
 public:
  using Hold = std::shared_ptr<const OpenRelease>;

  Releases(Context& context, Sockets& sockets) : context_(context), sockets_(sockets) {}

  // Makes a new generation of the service. `all` is every listener of the configuration.
  Result<Hold> prepare(const config::Service& spec, const std::vector<config::Listen>& all);
  void adopt(Release release);
  // Generations that run the same thing take the new policy. Those of another program keep their own way
  // of being probed, limited and stopped.
  void retune(const config::Service& spec);
  // Gives each service's state directory back to the user of its accepted generation.
  void restore_state_dirs();

  Hold find_open(const std::string& service, int generation) const;
  std::shared_ptr<const Release> find(const std::string& service, int generation) const;

  // Lets go of what these services no longer need, and closes the listeners that nothing else does.
  void prune(const std::set<std::string>& services);
  void prune_all();

 private:
  struct Entry {
    std::shared_ptr<Release> release;
    Hold open;
  };

  Result<Hold> open(const std::shared_ptr<const Release>& release, const std::vector<config::Listen>& all);
  const Entry* entry(const std::string& service, int generation) const;

  Context& context_;
  Sockets& sockets_;
  std::map<std::string, std::map<int, Entry>> entries_;
};

// Every listener of the cluster's services, or of a configuration's.
std::vector<config::Listen> all_listeners(const core::Cluster& cluster);
std::vector<config::Listen> all_listeners(const config::Config& config);

}  // namespace kume::daemon
