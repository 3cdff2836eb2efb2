#include "server/server.h"

#include <sys/stat.h>

#include <climits>

#include "api/client.h"
#include "net/http_server.h"
#include "os/account.h"
#include "server/routes.h"

namespace kume::server {
namespace {

Result<std::shared_ptr<const net::Tls>> load_tls(const config::Status& status) {
  auto tls = net::load_tls(status.tls_cert, status.tls_key);
  if (tls) return tls;
  return error("status.tls: cannot use the certificate {} with the key {}: {}", status.tls_cert,
               status.tls_key, tls.error().message);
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
  return fmt::format("{}://{}/#token={}", status.tls ? "https" : "http", place,
                     api::query_value(status.access.token));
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
      : routes_(std::make_shared<Routes>(backend)), runtime_dir_(std::move(runtime_dir)) {}

  ~Servers() override {
    routes_->backend.await_deliveries(std::chrono::seconds(1));
    control_.reset();
    status_.reset();
    routes_->backend.close();
  }

  Result<> open_control() {
    control_ = KUME_TRY(
        net::HttpServer::open({.path = runtime_dir_.control_socket()}, control_service(std::nullopt)));
    return {};
  }

  Result<> configure(Settings settings) override {
    Result<> applied = set_control_group(settings.control_group);
    if (applied) applied = apply(std::move(settings));
    if (!applied) (void)set_control_group(settings_.control_group);
    return applied;
  }

  Result<> rebind_control_socket() override {
    ::unlink(runtime_dir_.control_socket().c_str());
    KUME_TRY(control_->rebind());
    return set_control_group(settings_.control_group);
  }

  void publish(const logs::Event& event) override { routes_->events.add(event); }

 private:
  net::HttpServer::Service control_service(std::optional<gid_t> group) const {
    return {[routes = routes_, owner = runtime_dir_.owner, group](net::Exchange& exchange) {
      if (exchange.path == "/api/setup" && peer_may_command(exchange.socket, owner, group))
        return serve_setup(exchange, routes->backend, owner);
      routes->handle(exchange, [&](AccessLevel) -> std::optional<Refusal> {
        if (peer_may_command(exchange.socket, owner, group)) return std::nullopt;
        return Refusal{403, "only its user, root and the members of control.group may use this supervisor"};
      });
    }};
  }

  net::HttpServer::Service status_service(const Settings& settings) const {
    return {[routes = routes_, access = settings.access](net::Exchange& exchange) {
              exchange.by_token = true;
              routes->handle(exchange, [&](AccessLevel needed) { return access.check(exchange, needed); });
            },
            settings.tls};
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
    if (!next.address) {
      status_.reset();
    } else if (status_ && next.address == settings_.address) {
      status_->replace(status_service(next));
      if (next.access != settings_.access || !next.tls != !settings_.tls) status_->hang_up();
    } else {
      // One port cannot be held on a wildcard and on a single address at once.
      if (status_ && next.address->port == settings_.address->port) status_.reset();
      auto moved = net::HttpServer::open(*next.address, status_service(next));
      if (!moved) {
        if (!status_ && settings_.address) {
          if (auto back = net::HttpServer::open(*settings_.address, status_service(settings_)))
            status_ = *std::move(back);
        }
        return error("status.listen: {}", moved.error().message);
      }
      status_ = *std::move(moved);
    }
    settings_ = std::move(next);
    routes_->set_link(dashboard_link(settings_));
    return {};
  }

  std::shared_ptr<Routes> routes_;
  os::RuntimeDir runtime_dir_;
  Settings settings_;
  std::unique_ptr<net::HttpServer> control_;
  std::unique_ptr<net::HttpServer> status_;
};

}  // namespace

Result<Settings> prepare_settings(const config::Config& config) {
  const config::Status& wanted = config.status;
  Settings settings{.address = wanted.listen};
  if (!config.control_group.empty()) {
    const Result<os::Account> account = os::find_account("", config.control_group);
    if (!account) return error("control.group: {}", account.error().message);
    settings.control_group = account->gid;
  }
  if (!wanted.listen) return settings;
  settings.access.local = wanted.listen->is_unix() || wanted.listen->is_loopback();
  if (!wanted.tls_cert.empty()) settings.tls = KUME_TRY(load_tls(wanted));
  if (!settings.access.local && !settings.tls) {
    return error("status.listen: {} is not a loopback address, so it needs status.tls",
                 wanted.listen->text());
  }
  settings.access.token = KUME_TRY(load_token(config));
  return settings;
}

std::vector<std::string> check_settings(const config::Config& config) {
  std::vector<std::string> faults;
  const auto note = [&](const auto& result) {
    if (!result) faults.push_back(result.error().message);
  };
  const config::Status& status = config.status;
  if (status.listen && !status.tls_cert.empty()) note(load_tls(status));
  if (status.listen && !status.token_file.empty()) note(configured_token(status));
  return faults;
}

Result<std::unique_ptr<Server>> Server::open(Backend& backend, const os::RuntimeDir& runtime_dir) {
  ::unlink(runtime_dir.control_socket().c_str());  // the directory is ours
  auto servers = std::make_unique<Servers>(backend, runtime_dir);
  KUME_TRY(servers->open_control());
  return std::unique_ptr<Server>(std::move(servers));
}

}  // namespace kume::server
