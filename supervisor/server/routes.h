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

inline constexpr const char* kNotAnswering =
    "the supervisor is not answering: it is ending, upgrading or stuck";

// The routes that the monitor answers. It passes the others on.
inline constexpr std::string_view kHistoryPath = "/api/history";
inline constexpr std::string_view kHistoryEventsPath = "/api/history/events";
inline constexpr std::string_view kTestAlertPath = "/api/test-alert";

// The dashboard.
void send_page(net::Exchange& exchange, int status);
void send_outcome(net::Exchange& exchange, const api::Outcome& outcome);
// Keeps the services that the request names, if it names any. False if it has refused a name that is unknown.
bool narrow_or_refuse(net::Exchange& exchange, api::Status& status);

// The routes, the same on the control socket and, through the monitor, at `status.listen`. Any thread may use
// it.
class Routes {
 public:
  using Guard = std::function<std::optional<Refusal>(AccessLevel needed)>;

  using Serve = void (Routes::*)(net::Exchange&);

  Routes(Backend& supervisor, std::string monitor_socket)
      : backend(supervisor), monitor_socket_(std::move(monitor_socket)) {}
  // Checks the path, the method and the client's rights. Null if it has refused the request.
  static Serve admit(net::Exchange& exchange, const Guard& guard);
  void handle(net::Exchange& exchange, const Guard& guard);
  // See api::kFeedPath. `log_dir` has the events of earlier supervisors, or is empty.
  void feed(net::Exchange& exchange, const std::string& log_dir);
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
  void ask_monitor(net::Exchange& exchange);

  std::string monitor_socket_;
  UsageMeter meter_;
  std::mutex link_mutex_;
  Result<std::string> link_ = error("the supervisor is still starting");
};

}  // namespace kume::server
