#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/blocking_pool.h"
#include "runtime/process/host.h"
#include "runtime/releases.h"
#include "runtime/state/event_log.h"

namespace kume::runtime {

// Asks for a service's restart when a file that it watches has changed, and the changes have paused.
class FileChanges {
 public:
  using Submit = std::function<void(Command)>;

  FileChanges(EventLoop& loop, BlockingPool& pool, const SharedHost& host, const core::Cluster& cluster,
              const Releases& releases, EventLog& log, Submit submit);
  ~FileChanges();

  // Begins, changes or ends the service's watch, as its settings and state now call for.
  void on_service_changed(const std::string& name);

 private:
  class ServiceWatch;

  EventLoop& loop_;
  BlockingPool& pool_;
  SharedHost host_;
  const core::Cluster& cluster_;
  const Releases& releases_;
  EventLog& log_;
  Submit submit_;
  std::map<std::string, std::unique_ptr<ServiceWatch>> watches_;
};

}  // namespace kume::runtime
