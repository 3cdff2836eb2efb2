#include "runtime/proxy_setup.h"

#include <algorithm>

#include "config/templates.h"
#include "config/text.h"
#include "proxy/certificates.h"
#include "proxy/choice.h"
#include "proxy/service.h"
#include "runtime/process/release.h"

namespace kume::runtime {
namespace {

Result<std::string, StartError> reason_to_proxy(const config::Service& service, const HostInfo& host) {
  const Release release = KUME_TRY(resolve_release(service, host, true));
  if (release.loads_library) return std::string();
  const Invocation invocation(release, host, 0, 0);
  const auto arguments = KUME_TRY(config::arguments(service.process.command, invocation.variables()));
  return proxy::reason_to_proxy(
      release.location.file, arguments, service.process, [&](const std::string& word) {
        return static_cast<bool>(invocation.find({.words = {config::literal(word)}}));
      });
}

}  // namespace

void choose_passes(config::Config& config, const HostInfo& host, std::vector<std::string>& warnings) {
  for (config::Service& service : config.services) {
    config::Process& process = service.process;
    if (process.pass != config::Pass::automatic || process.listen.empty() || service.policy.oneshot ||
        process.env.contains("PORT")) {
      continue;
    }
    const auto reason = reason_to_proxy(service, host);
    if (!reason || reason->empty()) continue;
    process.pass = config::Pass::proxy;
    warnings.push_back(
        fmt::format("{}: note: service {} {}, so it runs behind the proxy, and each worker binds its "
                    "own $PORT; \"pass: proxy\" says the same without this note",
                    config.path, config::quote(service.name), *reason));
  }
}

Result<> check_proxy(const config::Config& config, const HostInfo& host) {
  for (const config::Service& service : config.services) {
    if (service.process.pass != config::Pass::proxy) continue;
    Result<> fine = proxy::check_haproxy(proxy::find_haproxy(host.host));
    if (fine) fine = proxy::check_certificates(service.process);
    if (!fine)
      return error("{}: service {}: {}", config.path, config::quote(service.name), fine.error().message);
  }
  return {};
}

}  // namespace kume::runtime
