#include "control/server.h"

#include <sys/stat.h>

#include <climits>

#include "control/api.h"
#include "control/client.h"
#include "control/http_server.h"
#include "os/account.h"

namespace kume::control {
namespace {

struct StatusSettings {
  std::optional<Address> address;
  StatusAccess access;
  std::shared_ptr<const Tls> tls;
};

Result<std::string> dashboard_link(const StatusSettings& status) {
  if (!status.address || status.address->is_unix()) {
    return error("there is no dashboard: set status.listen to a port, such as 127.0.0.1:8432, and reload");
  }
  std::string place = status.address->text();
  char name[HOST_NAME_MAX + 1] = {};
  if (status.address->is_wildcard() && ::gethostname(name, HOST_NAME_MAX) == 0) {
    place = fmt::format("{}:{}", name, status.address->port);
  }
  return fmt::format("{}://{}/#token={}", status.tls ? "https" : "http", place,
                     query_value(status.access.token));
}

Result<std::optional<gid_t>> control_group(const config::Config& config) {
  if (config.control_group.empty()) return std::optional<gid_t>();
  const Result<os::Account> account = os::find_account("", config.control_group);
  if (!account) return error("control.group: {}", account.error().message);
  return std::optional(account->gid);
}

class Servers final : public Server {
 public:
  Servers(Backend& backend, os::RuntimeDir runtime_dir)
      : api_(std::make_shared<Api>(backend)), runtime_dir_(std::move(runtime_dir)) {}

  ~Servers() override {
    api_->gateway.await_deliveries(std::chrono::seconds(1));
    control_.reset();
    status_.reset();
    api_->gateway.close();
  }

  Result<> open_control() {
    control_ =
        KUME_TRY(HttpServer::open({.path = runtime_dir_.control_socket()}, control_service(std::nullopt)));
    return {};
  }

  Result<> configure(const config::Config& config) override {
    const std::optional<gid_t> group = KUME_TRY(control_group(config));
    StatusSettings settings = KUME_TRY(status_settings(config));
    Result<> applied = open_to(group);
    if (applied) applied = apply(std::move(settings));
    if (applied) group_ = group;
    if (!applied) (void)open_to(group_);
    return applied;
  }

  void publish(const logs::Event& event) override { api_->events.add(event); }

 private:
  HttpServer::Service control_service(std::optional<gid_t> group) const {
    return {[api = api_, owner = runtime_dir_.owner, group](Exchange& exchange) {
      api->handle(exchange, [&](Clearance) -> std::optional<Refusal> {
        if (peer_may_command(exchange.socket, owner, group)) return std::nullopt;
        return Refusal{403, "only its user, root and the members of control.group may use this supervisor"};
      });
    }};
  }

  HttpServer::Service status_service(const StatusSettings& settings) const {
    return {[api = api_, access = settings.access](Exchange& exchange) {
              api->handle(exchange, [&](Clearance needed) { return access.check(exchange, needed); });
            },
            settings.tls};
  }

  Result<> open_to(std::optional<gid_t> group) {
    const std::string path = runtime_dir_.control_socket();
    control_->replace(control_service(group));
    if (group && ::lchown(path.c_str(), -1, *group) != 0) {
      return errno_error("control.group: the supervisor's user must be a member, to give it {}", path);
    }
    ::chmod(path.c_str(), group ? 0660 : 0600);
    return {};
  }

  // The token and the certificate are read anew each time, so that a reload rotates them.
  Result<StatusSettings> status_settings(const config::Config& config) const {
    const config::Status& wanted = config.status;
    StatusSettings settings{wanted.listen};
    if (!wanted.listen) return settings;
    settings.access.local = wanted.listen->is_unix() || wanted.listen->is_loopback();
    if (!wanted.tls_cert.empty()) settings.tls = KUME_TRY(load_tls(wanted.tls_cert, wanted.tls_key));
    if (!settings.access.local && !settings.tls) {
      return error("status.listen: {} is not a loopback address, so it needs status.tls",
                   wanted.listen->text());
    }
    settings.access.token = KUME_TRY(load_token(config));
    return settings;
  }

  Result<> apply(StatusSettings next) {
    if (!next.address) {
      status_.reset();
    } else if (status_ && next.address == settings_.address) {
      status_->replace(status_service(next));
      if (next.access != settings_.access || !next.tls != !settings_.tls) status_->hang_up();
    } else {
      // One port cannot be held on a wildcard and on a single address at once.
      if (status_ && next.address->port == settings_.address->port) status_.reset();
      auto moved = HttpServer::open(*next.address, status_service(next));
      if (!moved) {
        if (!status_ && settings_.address) {
          if (auto back = HttpServer::open(*settings_.address, status_service(settings_)))
            status_ = *std::move(back);
        }
        return error("status.listen: {}", moved.error().message);
      }
      status_ = *std::move(moved);
    }
    settings_ = std::move(next);
    api_->set_link(dashboard_link(settings_));
    return {};
  }

  std::shared_ptr<Api> api_;
  os::RuntimeDir runtime_dir_;
  std::optional<gid_t> group_;
  StatusSettings settings_;
  std::unique_ptr<HttpServer> control_;
  std::unique_ptr<HttpServer> status_;
};

}  // namespace

std::vector<std::string> find_faults(const config::Config& config) {
  std::vector<std::string> faults;
  const auto note = [&](const auto& result) {
    if (!result) faults.push_back(result.error().message);
  };
  const config::Status& status = config.status;
  if (status.listen && !status.tls_cert.empty()) note(load_tls(status.tls_cert, status.tls_key));
  if (status.listen && !status.token_file.empty()) note(given_token(status));
  return faults;
}

Result<std::unique_ptr<Server>> Server::open(Backend& backend, const os::RuntimeDir& runtime_dir) {
  ::unlink(runtime_dir.control_socket().c_str());  // the directory is ours
  auto servers = std::make_unique<Servers>(backend, runtime_dir);
  KUME_TRY(servers->open_control());
  return std::unique_ptr<Server>(std::move(servers));
}

}  // namespace kume::control
