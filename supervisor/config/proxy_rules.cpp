#include "config/proxy_rules.h"

#include <algorithm>

#include "config/text.h"

namespace kume::config {
namespace {

void check_listener(const Node& node, const Listen& listen, const Process& process, Reader& reader) {
  const auto refuse = [&](bool broken, const char* key, std::string_view message) {
    if (broken && node.find(key)) reader.report(node.place_of(key), quote(key) + " " + std::string(message));
  };
  for (const char* key : {"hosts", "redirect", "acme_challenge"})
    refuse(listen.opaque && needs_http(listen), key,
           "acts on HTTP requests; remove it, or \"protocol: tcp\"");
  refuse(listen.hosts.empty(), "hosts", "names no host; add one, or remove the key");
  refuse(listen.sticky && listen.address.is_unix(), "sticky",
         "goes by the client's IP address, and a unix: address has none; remove it");
  const auto is_https = [](const Listen& each) { return each.tls && each.http && !each.address.is_unix(); };
  refuse(listen.redirect && listen.tls, "redirect", "belongs on the http:// listener; move it there");
  refuse(listen.redirect && std::ranges::none_of(process.listen, is_https), "redirect",
         "needs an https:// listener in the same service; add one");
  refuse(listen.acme_challenge == listen.address, "acme_challenge",
         "is where certbot or lego listens, so it must differ from \"address\"");
}

}  // namespace

bool needs_http(const Listen& listen) {
  return !listen.hosts.empty() || listen.redirect || listen.acme_challenge || listen.h2;
}

bool needs_proxy(const Listen& listen) { return needs_http(listen) || listen.tls || listen.sticky; }

void check_proxy_keys(const Node& node, const Service& service, Reader& reader) {
  const Process& process = service.process;
  const auto refuse = [&](bool broken, const char* key, std::string_view message) {
    if (!broken) return;
    const KeyScope scope(reader, key);
    reader.report(node.place_of(key), message);
  };
  const bool proxied = process.pass == Pass::proxy;
  refuse(!proxied && std::ranges::any_of(process.listen, needs_proxy), "pass",
         "only the proxy can do what \"listen\" asks for; remove this key");
  refuse(proxied && !node.find("listen"), "pass", "the proxy needs an address to serve; add \"listen\"");
  refuse(proxied && service.policy.oneshot, "listen", "the proxy does not serve a oneshot");
  refuse(proxied && process.env.contains("PORT"), "env",
         "behind the proxy each worker is given a PORT of its own; remove this one");
  if (process.listen.empty()) return;
  const KeyScope scope(reader, "listen");
  const std::vector<const Node*> items = node.find("listen")->one_or_many();
  for (size_t i = 0; i < items.size(); ++i) check_listener(*items[i], process.listen[i], process, reader);
}

Result<> can_share(const Listen* a, const Listen* b) {
  const auto has_hosts = [](const Listen* listen) { return listen != nullptr && !listen->hosts.empty(); };
  if (!has_hosts(a) && !has_hosts(b)) return error("choose another address");
  if (a == nullptr || b == nullptr || !a->http || !b->http) {
    return error(
        "to share it, give each its \"hosts\"; the one that takes all other names needs an http:// or "
        "https:// address and \"pass: proxy\"");
  }
  if (a->address != b->address) return error("to share it, write the same address in both");
  if (a->tls.has_value() != b->tls.has_value()) return error("to share it, give \"tls\" to both or neither");
  if (a->backlog != b->backlog || a->mode != b->mode || a->owner != b->owner)
    return error("to share it, give both the same \"backlog\", \"mode\" and \"owner\"");
  const auto twice = std::ranges::find_first_of(a->hosts, b->hosts);
  if (twice != a->hosts.end()) return error("both name the host {}; remove it from one", quote(*twice));
  return {};
}

}  // namespace kume::config
