#include "proxy/service.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/file.h"
#include "config/templates.h"
#include "config/text.h"
#include "os/account.h"
#include "os/runtime_dir.h"
#include "proxy/certificates.h"
#include "proxy/haproxy_config.h"

namespace kume::proxy {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxSites = 48;
constexpr int kMaxThreads = 16;
constexpr rlim_t kMaxConnections = 50'000;

Result<Settings> settings_for(const config::Host& host, std::span<const Site> sites) {
  Settings settings{::geteuid(), ::getegid(), std::min(host.cpus, kMaxThreads)};
  if (settings.uid == 0) {
    Result<os::Account> account = os::find_account("haproxy", "");
    if (!account) account = os::find_account("nobody", "");
    if (!account)
      return error("the proxy does not run as root, and there is no user haproxy or nobody; add one");
    settings.uid = account->uid;
    settings.gid = account->gid;
  }
  // A connection takes two descriptors. HAProxy refuses to start if the limit leaves too few for the rest.
  rlim_t others = 100 + 4 * settings.threads;
  for (const Site& site : sites) others += 1 + 3 * site.routes.size();
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_max < 2 * others)
    return error("the limit of {} open files is too low for the proxy; raise it", files.rlim_max);
  settings.max_connections = static_cast<int>(std::min((files.rlim_max - others) / 2, kMaxConnections));
  return settings;
}

// The socket's options, with the owner that it would have without the proxy.
config::Listen socket_of(const Site& site) {
  const config::Listen& listen = site.listen();
  const config::Process& process = site.routes[0].service->process;
  config::Listen socket{
      .address = listen.address, .name = "proxy", .backlog = listen.backlog, .mode = listen.mode};
  if (!listen.address.is_unix()) return socket;
  socket.owner = listen.owner.empty() && !process.group.empty() ? ":" + process.group : listen.owner;
  if (socket.owner.empty() || socket.owner.starts_with(':')) socket.owner.insert(0, process.user);
  return socket;
}

config::Policy policy() {
  return {.success_codes = {0},
          .backoff = {100ms, 2s, 10s},
          .overlap = true,
          .start_timeout = 60s,
          .drain_timeout = 24h,
          .drain_grace = 0s,
          .stop_signal = SIGTERM,
          .stop_timeout = 5s,
          .probation = 0s};
}

}  // namespace

std::string find_haproxy(const config::Host& host) {
  if (const auto named = host.environment.find("KUME_HAPROXY"); named != host.environment.end())
    return named->second;
  const auto path = host.environment.find("PATH");
  const std::string dirs =
      (path != host.environment.end() ? path->second : "") + ":/usr/local/sbin:/usr/sbin";
  for (const std::string_view dir : config::split(dirs, ':')) {
    std::string program = fmt::format("{}/haproxy", dir);
    if (dir.starts_with('/') && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return "haproxy";
}

Result<> check_haproxy(const std::string& program) {
  if (program.starts_with('/') && ::access(program.c_str(), X_OK) == 0) return {};
  return error("the proxy needs HAProxy, and {} was not found; install it, as with `apt install haproxy`",
               program);
}

Result<std::string> write_files(std::span<const config::Service> services, const config::Host& host,
                                const std::string& dir) {
  std::vector<Site> sites = sites_of(services);
  if (sites.empty()) return std::string();
  if (sites.size() > kMaxSites)
    return error("the proxy has {} addresses to serve, and its limit is {}; share some by \"hosts\"",
                 sites.size(), kMaxSites);
  KUME_TRY(make_directories(dir, 0711));
  for (Site& site : sites) {
    if (!site.certificates.empty()) KUME_TRY(make_directories(dir + "/" + site.certificate_dir, 0700));
    // A certificate that can't be used fails its own service, and not the proxy.
    for (const StoredCertificate& certificate : site.certificates) {
      std::ignore = store_certificate(certificate, dir);
      site.has_certificate |= ::access((dir + "/" + certificate.file).c_str(), F_OK) == 0;
    }
  }
  const std::string text = haproxy_config(sites, KUME_TRY(settings_for(host, sites)));
  std::string file = os::instance_name(text) + ".cfg";
  KUME_TRY(replace_file(fmt::format("{}/{}", dir, kScriptFile), kScript, 0600));
  KUME_TRY(replace_file(fmt::format("{}/{}", dir, kLatencyMapFile), latency_map(), 0600));
  KUME_TRY(replace_file(dir + "/" + file, text, 0600));

  return file;
}

Result<> add_proxy_service(config::Config& config, const config::Host& host, const std::string& dir) {
  const std::string file = KUME_TRY(write_files(config.services, host, dir));
  if (file.empty()) return {};
  config::Service service{.name = config::kProxyService, .policy = policy(), .logs = config.logs};
  service.process = {.command = {.words = {config::literal(find_haproxy(host)), "-f", file}},
                     .dir = config::literal(dir),
                     .inherit_env = std::vector<std::string>{"PATH", "TZ", "OPENSSL_*"},
                     .pass = config::Pass::activation};
  for (const Site& site : sites_of(config.services)) service.process.listen.push_back(socket_of(site));
  for (config::Service& each : config.services) {
    if (each.process.pass == config::Pass::proxy) each.policy.depends_on.emplace_back(config::kProxyService);
  }
  config.services.insert(config.services.begin(), std::move(service));
  return {};
}

}  // namespace kume::proxy
