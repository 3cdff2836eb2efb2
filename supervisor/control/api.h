#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "control/access.h"
#include "control/exchange.h"
#include "control/gateway.h"
#include "control/meter.h"
#include "control/recent_events.h"

namespace kume::control {

// The routes, the same on the control socket and at `status.listen`. Any thread may use it.
class Api {
 public:
  using Guard = std::function<std::optional<Refusal>(Clearance needed)>;

  explicit Api(Backend& backend) : gateway(backend) {}
  void handle(Exchange& exchange, const Guard& guard);
  // The link that signs in to the dashboard, or the reason that there is none.
  void set_link(Result<std::string> link);

  Gateway gateway;
  RecentEvents events;

 private:
  std::shared_ptr<const Snapshot> snapshot_or_refuse(Exchange& exchange, const Scope& scope);
  void page(Exchange& exchange);
  void health(Exchange& exchange);
  void durum(Exchange& exchange);
  void metrics(Exchange& exchange);
  void link(Exchange& exchange);
  void places(Exchange& exchange);
  void log(Exchange& exchange);
  void recent(Exchange& exchange);
  void command(Exchange& exchange);

  Meter meter_;
  std::mutex link_mutex_;
  Result<std::string> link_ = error("the supervisor is still starting");
};

}  // namespace kume::control
