#include "monitor/access.h"

#include <arpa/inet.h>
#include <strings.h>

namespace kume::monitor {
namespace {

// Guards against DNS rebinding: another site can point its own name at loopback, but not an address or
// `localhost`.
bool is_fixed_host(std::string host) {
  in6_addr ignored{};
  if (host.starts_with('['))
    return ::inet_pton(AF_INET6, host.substr(1, host.find(']') - 1).c_str(), &ignored);
  host.resize(std::min(host.find(':'), host.size()));
  return ::strcasecmp(host.c_str(), "localhost") == 0 || ::inet_pton(AF_INET, host.c_str(), &ignored) == 1;
}

bool comes_from_another_site(const net::Exchange& request) {
  if (const auto site = request.header("Sec-Fetch-Site")) {
    const bool link_to_page =
        request.method == "GET" && request.path == "/" && request.header("Sec-Fetch-Dest") == "document";
    return site != "same-origin" && site != "none" && !link_to_page;
  }
  const auto origin = request.header("Origin");
  return origin && !origin->ends_with("://" + request.header("Host").value_or(""));
}

}  // namespace

std::optional<server::Refusal> check_access(const api::MonitorSettings& settings,
                                            const net::Exchange& request, server::AccessLevel needed) {
  using server::AccessLevel;
  using server::Refusal;
  if (settings.local && !is_fixed_host(request.header("Host").value_or("localhost"))) {
    return Refusal{403, "ask for this server as localhost or by its address, not by another name"};
  }
  if (comes_from_another_site(request)) return Refusal{403, "another site's page may not use this server"};
  const bool open = needed == AccessLevel::anyone || (needed == AccessLevel::viewer && settings.local);
  if (open || server::has_token(request, settings.token)) return std::nullopt;
  return server::kNeedsToken;
}

}  // namespace kume::monitor
