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

  // Where each of them runs.
  std::vector<std::string> directories() const;

  // Saves it, and acquires its listeners. It is kept closed if that fails. The proxy does without a port that
  // it cannot bind, and a service behind that port fails instead, until it can.
  Result<> add(Release release);
  // One of a previous supervisor's. It binds nothing for the proxy, whose running instance would not have
  // that.
  Result<> adopt(Release release, bool is_open);
  // Lets go of what these services no longer need, and closes the listeners that nothing else does.
  void prune(const core::Cluster& cluster, const std::set<std::string>& services);

 private:
  struct Entry {
    std::shared_ptr<const Release> release;
    Sockets sockets;
  };

  const Entry* entry(const std::string& service, int generation) const;
  Entry& keep(Release release);
  Result<> open(Entry& entry, bool may_bind);
  Result<> bind_for_proxy(const std::vector<config::Listen>& listen);

  keeper::Link& keeper_;
  Listeners& listeners_;
  std::map<std::string, std::map<int, Entry>> entries_;
};

}  // namespace kume::runtime
