#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "net/exchange.h"
#include "server/access.h"
#include "server/backend_proxy.h"
#include "server/recent_events.h"
#include "server/usage_meter.h"

namespace kume::server {

// The routes, the same on the control socket and at `status.listen`. Any thread may use it.
class Routes {
 public:
  using Guard = std::function<std::optional<Refusal>(AccessLevel needed)>;

  explicit Routes(Backend& supervisor) : backend(supervisor) {}
  void handle(net::Exchange& exchange, const Guard& guard);
  // The link that signs in to the dashboard, or the reason that there is none.
  void set_link(Result<std::string> link);

  BackendProxy backend;
  RecentEvents events;

 private:
  std::shared_ptr<const api::Status> snapshot_or_refuse(net::Exchange& exchange, const Scope& scope);
  void page(net::Exchange& exchange);
  void health(net::Exchange& exchange);
  void durum(net::Exchange& exchange);
  void metrics(net::Exchange& exchange);
  void link(net::Exchange& exchange);
  void log_dirs(net::Exchange& exchange);
  void log(net::Exchange& exchange);
  void releases(net::Exchange& exchange);
  void recent_events(net::Exchange& exchange);
  void command(net::Exchange& exchange);

  UsageMeter meter_;
  std::mutex link_mutex_;
  Result<std::string> link_ = error("the supervisor is still starting");
};

}  // namespace kume::server
