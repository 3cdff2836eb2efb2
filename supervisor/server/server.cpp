#include "server/server.h"

#include <sys/stat.h>

#include <climits>

#include "api/client.h"
#include "common/file.h"
#include "net/http_server.h"
#include "net/tls.h"
#include "os/account.h"
#include "os/sandbox.h"
#include "os/self.h"
#include "server/routes.h"

namespace kume::server {
namespace {

Result<> check_tls(const config::Status& status) {
  const auto tls = net::load_tls(status.tls_cert, status.tls_key);
  if (tls) return {};
  return error("status.tls: cannot use the certificate {} with the key {}: {}", status.tls_cert,
               status.tls_key, tls.error().message);
}

Result<std::string> find_monitor() {
  const std::string own = os::own_program();
  std::string path = fmt::format("{}/../lib/kume/{}", own.substr(0, own.rfind('/')), api::kMonitorProgram);
  if (::access(path.c_str(), X_OK) != 0)
    return errno_error("status.listen and notify need the program {}", path);
  return path;
}

Result<api::MonitorSettings> monitor_settings(const config::Config& config,
                                              const os::RuntimeDir& runtime_dir) {
  api::MonitorSettings monitor{.key = stored_secret(runtime_dir.path + api::kMonitorKeyFile)};
  for (const config::Notify& target : config.notify) monitor.notify.push_back({target});
  if (::geteuid() == 0) {
    Result<os::Account> account = os::find_account("kume-monitor", "");
    if (!account) account = os::find_account("65534", "");  // nobody, which a container may not list
    if (!account) return account.error();
    monitor.uid = account->uid;
    monitor.gid = account->gid;
  }
  const config::Status& status = config.status;
  if (!status.listen) return monitor;
  monitor.local = status.listen->is_unix() || status.listen->is_loopback();
  if (!status.tls_cert.empty()) {
    KUME_TRY(check_tls(status));
    monitor.tls_cert = KUME_TRY(read_file(status.tls_cert));
    monitor.tls_key = KUME_TRY(read_file(status.tls_key));
  } else if (!monitor.local) {
    return error("status.listen: {} is not a loopback address, so it needs status.tls",
                 status.listen->text());
  }
  monitor.token = KUME_TRY(load_token(config));
  return monitor;
}

Result<std::string> dashboard_link(const Settings& status) {
  if (!status.address || status.address->is_unix()) {
    return error("there is no dashboard: set status.listen to a port, such as 127.0.0.1:8432, and reload");
  }
  std::string place = status.address->text();
  char name[HOST_NAME_MAX + 1] = {};
  if (status.address->is_wildcard() && ::gethostname(name, HOST_NAME_MAX) == 0) {
    place = fmt::format("{}:{}", name, status.address->port);
  }
  return fmt::format("{}://{}/#token={}", status.monitor->tls_cert.empty() ? "http" : "https", place,
                     api::query_value(status.monitor->token));
}

// For `exec` and `describe`, on the control socket alone. The members of control.group get no variables.
void serve_setup(net::Exchange& exchange, BackendProxy& backend, uid_t owner) {
  const auto service = exchange.parameters.find("service");
  const std::optional<std::string> setup =
      backend.setup(service != exchange.parameters.end() ? service->second : "",
                    peer_may_command(exchange.socket, owner, std::nullopt));
  if (!setup) return exchange.refuse(503, "the supervisor is not answering");
  setup->empty() ? exchange.refuse(409, "there is no such service")
                 : exchange.answer(200, net::kJson, *setup);
}

class Servers final : public Server {
 public:
  Servers(Backend& backend, os::RuntimeDir runtime_dir)
      : routes_(std::make_shared<Routes>(backend, runtime_dir.path + api::kMonitorSocket)),
        runtime_dir_(std::move(runtime_dir)) {}

  ~Servers() override {
    routes_->backend.await_deliveries(std::chrono::seconds(1));
    control_.reset();
    link_.reset();
    routes_->backend.close();
  }

  Result<> open_control() {
    control_ = KUME_TRY(net::HttpServer::open(runtime_dir_.control_socket(), control_service(std::nullopt)));
    return {};
  }

  Result<> configure(Settings settings) override {
    Result<> applied = set_control_group(settings.control_group);
    if (applied) applied = apply(std::move(settings));
    if (!applied) (void)set_control_group(settings_.control_group);
    return applied;
  }

  Result<> rebind_control_socket() override {
    KUME_TRY(control_->rebind());
    if (link_) KUME_TRY(link_->rebind());
    if (settings_.monitor) open_link_to(*settings_.monitor);
    return set_control_group(settings_.control_group);
  }

  void publish(const logs::Event& event) override { routes_->events.add(event); }

 private:
  net::Handler control_service(std::optional<gid_t> group) const {
    return [routes = routes_, owner = runtime_dir_.owner, group](net::Exchange& exchange) {
      if (exchange.path == "/api/setup" && peer_may_command(exchange.socket, owner, group))
        return serve_setup(exchange, routes->backend, owner);
      routes->handle(exchange, [&](AccessLevel) -> std::optional<Refusal> {
        if (peer_may_command(exchange.socket, owner, group)) return std::nullopt;
        return Refusal{403,
                       "only its user, root and the members of control.group may use this supervisor, and "
                       "not from a sandbox"};
      });
    };
  }

  net::Handler link_service(const Settings& settings) const {
    return [routes = routes_, key = settings.monitor->key, token = settings.monitor->token,
            log_dir = settings.event_log_dir](net::Exchange& exchange) {
      if (!has_monitor_key(exchange, key) || os::is_sandboxed_peer(exchange.socket))
        return exchange.refuse(403, "this socket is for the monitor alone");
      if (exchange.path == api::kFeedPath) return routes->feed(exchange, log_dir);
      exchange.by_token = true;
      routes->handle(exchange, [&](AccessLevel needed) {
        return needed != AccessLevel::trusted || has_token(exchange, token) ? std::nullopt
                                                                            : std::optional(kNeedsToken);
      });
    };
  }

  std::string link_path() const { return runtime_dir_.path + api::kLinkSocket; }

  // Where that group does not exist, as in a user namespace, the monitor remains our user.
  void open_link_to(const api::MonitorSettings& monitor) const {
    if (monitor.uid && ::lchown(link_path().c_str(), -1, monitor.gid) == 0)
      ::chmod(link_path().c_str(), 0660);
  }

  Result<> set_control_group(std::optional<gid_t> group) {
    const std::string path = runtime_dir_.control_socket();
    control_->replace(control_service(group));
    if (group && ::lchown(path.c_str(), -1, *group) != 0) {
      return errno_error("control.group: the supervisor's user must be a member, to give it {}", path);
    }
    ::chmod(path.c_str(), group ? 0660 : 0600);
    return {};
  }

  Result<> apply(Settings next) {
    // It stays open without a monitor, since the last one may still be waiting for an answer.
    if (next.monitor) {
      if (!link_) link_ = KUME_TRY(net::HttpServer::open(link_path(), link_service(next)));
      link_->replace(link_service(next));
      open_link_to(*next.monitor);
    } else if (link_) {
      link_->replace(
          [](net::Exchange& exchange) { exchange.refuse(503, "the status server has been turned off"); });
    }
    settings_ = std::move(next);
    routes_->set_link(dashboard_link(settings_));
    return {};
  }

  std::shared_ptr<Routes> routes_;
  os::RuntimeDir runtime_dir_;
  Settings settings_;
  std::unique_ptr<net::HttpServer> control_;
  std::unique_ptr<net::HttpServer> link_;
};

}  // namespace

Result<Settings> prepare_settings(const config::Config& config, const os::RuntimeDir& runtime_dir) {
  Settings settings{.address = config.status.listen,
                    .event_log_dir = config.logs.files ? config.logs.dir : ""};
  if (!config.control_group.empty()) {
    const Result<os::Account> account = os::find_account("", config.control_group);
    if (!account) return error("control.group: {}", account.error().message);
    settings.control_group = account->gid;
  }
  if (!config.status.listen && config.notify.empty()) return settings;
  settings.monitor_program = KUME_TRY(find_monitor());
  settings.monitor = KUME_TRY(monitor_settings(config, runtime_dir));
  return settings;
}

std::vector<std::string> check_settings(const config::Config& config) {
  std::vector<std::string> faults;
  const auto note = [&](const auto& result) {
    if (!result) faults.push_back(result.error().message);
  };
  const config::Status& status = config.status;
  if (status.listen && !status.tls_cert.empty()) note(check_tls(status));
  if (status.listen && !status.token_file.empty()) note(configured_token(status));
  return faults;
}

Result<std::unique_ptr<Server>> Server::open(Backend& backend, const os::RuntimeDir& runtime_dir) {
  auto servers = std::make_unique<Servers>(backend, runtime_dir);
  KUME_TRY(servers->open_control());
  return std::unique_ptr<Server>(std::move(servers));
}

}  // namespace kume::server
