#include "config/rules.h"

#include <map>

#include "config/proxy_rules.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::config {

constexpr size_t kMaxListeners = 48;  // of one service

void check_policy(const Node& node, const Service& service, Reader& reader) {
  const Policy& policy = service.policy;
  const auto refuse = [&](bool broken, const char* key, std::string_view message) {
    if (!broken || !node.find(key)) return;
    const KeyScope scope(reader, key);
    reader.report(node.place_of(key), message);
  };
  refuse(!policy.oneshot && !policy.schedule.empty(), "schedule",
         "a scheduled service is a oneshot; remove \"type\", or \"schedule\"");
  refuse(!policy.oneshot, "timeout",
         "only a oneshot has one; add \"type: oneshot\", or use start_timeout or stop_timeout");
  refuse(policy.oneshot && policy.restart == Restart::always, "restart",
         "a oneshot that always restarts never completes; use on-failure or never");
  refuse(policy.oneshot && service.process.ready != Ready::automatic, "ready",
         "a oneshot is waited for until it ends; remove this key");
  refuse(policy.oneshot, "health", "a oneshot is not probed; bound it with \"timeout\"");
  refuse(policy.essential && !policy.schedule.empty(), "essential",
         "a scheduled service never ends for good; remove this key");
  refuse(service.process.pass == Pass::standard_input && service.process.listen.size() != 1, "pass",
         "stdin needs exactly one address in \"listen\"");
  refuse(service.process.pass == Pass::standard_input && service.process.input == Input::open, "stdin",
         "with \"pass: stdin\" the listener is the worker's input; remove this key");
  refuse(service.process.listen.size() > kMaxListeners, "listen",
         fmt::format("more addresses than the limit of {}", kMaxListeners));
  if (policy.backoff.min > policy.backoff.max) {
    refuse(true, "backoff",
           fmt::format("min ({}) is above max ({}); lower one or raise the other",
                       duration_text(policy.backoff.min), duration_text(policy.backoff.max)));
  }
}

bool collide(const Address& a, const Address& b) {
  if (a.is_unix() || b.is_unix()) return a == b;
  const auto is_v6 = [](const Address& address) { return address.host.find(':') != std::string::npos; };
  return a.port == b.port && is_v6(a) == is_v6(b) && (a.host == b.host || a.is_wildcard() || b.is_wildcard());
}

void check_addresses(const Node& root, const Status& status, const std::vector<PlacedService>& services,
                     Problems& problems) {
  struct Binding {
    Address address;
    std::string owner;
    Place place;
    const Listen* proxied = nullptr;
  };
  std::map<std::pair<uint16_t, std::string>, std::vector<Binding>> bindings;  // by port and path
  const auto add_binding = [&](const Binding& ours) {
    if (ours.address == Address{} || problems.full()) return;
    std::vector<Binding>& same_port = bindings[{ours.address.port, ours.address.path}];
    for (const Binding& other : same_port) {
      if (!collide(ours.address, other.address)) continue;
      const Result<> shared = can_share(ours.proxied, other.proxied);
      if (shared) continue;
      return problems.report(ours.place, "{} cannot listen on {}: {} already has {} ({}); {}", ours.owner,
                             ours.address.text(), other.owner, other.address.text(), other.place.text(),
                             shared.error().message);
    }
    same_port.push_back(ours);
  };
  if (status.listen) {
    const Node& node = *root.find("status");
    const Place place = node.find("listen")->place;
    add_binding({*status.listen, "the status server", place});
    if (!status.listen->is_unix() && !status.listen->is_loopback() && !node.find("tls")) {
      problems.report(place,
                      "status.listen is {}, which other machines can reach, so it needs TLS; add "
                      "\"tls: {{cert, key}}\", or listen on 127.0.0.1",
                      status.listen->text());
    }
  }
  for (const auto& [service, node] : services) {
    if (service.process.listen.empty()) continue;
    const std::vector<const Node*> items = node->find("listen")->one_or_many();
    for (size_t i = 0; i < items.size(); ++i) {
      const Listen& listen = service.process.listen[i];
      add_binding({listen.address, "service " + quote(service.name), items[i]->place,
                   service.process.pass == Pass::proxy ? &listen : nullptr});
    }
  }
}

}  // namespace kume::config
