#pragma once

#include "common/notifier.h"
#include "core/cluster.h"

namespace kume::runtime {

// Keeps systemd informed, if it started us.
class SystemdStatus {
 public:
  SystemdStatus(EventLoop& loop, const core::Cluster& cluster)
      : cluster_(cluster), notifier_(loop), timer_(loop, [this] { send_status(); }) {}

  void on_change();
  void on_started();

 private:
  void send_status();

  const core::Cluster& cluster_;
  Notifier notifier_;
  Timer timer_;
  std::string status_;
  bool stopping_ = false;
};

}  // namespace kume::runtime
