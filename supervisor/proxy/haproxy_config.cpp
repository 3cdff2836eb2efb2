#include "proxy/haproxy_config.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/latency.h"
#include "os/runtime_dir.h"
#include "proxy/names.h"

namespace kume::proxy {

const std::string_view kScript = R"(-- Holds a request until its service has a worker, or the time is up.
core.register_action("wait_for", {"tcp-req", "http-req"}, function(txn, gate, seconds)
  local deadline = core.now().sec + tonumber(seconds)
  while txn.f:nbsrv(gate) == 0 and core.now().sec <= deadline do
    core.msleep(25)
  end
end, 2)

-- Ends a request that would otherwise be sent to yet another worker.
core.register_action("bad_gateway", {"tcp-res"}, function(txn)
  txn:done({status = 502, headers = {["content-type"] = {"text/plain"}}, body = "No worker answered.\n"})
end)
)";

namespace {

// - `timeout client` has to be short, since it alone ends a stalled TLS handshake. It stops running once a
//   request is with a worker, but only if `timeout server` is set; 24 days is the longest that HAProxy takes.
// - `abortonclose` tells a worker that the client of a silent stream has gone, if the frontend has it too.
constexpr std::string_view kPreamble = R"(# Written by Kume from its own configuration.
.if !version_atleast(2.6)
.alert "Kume needs HAProxy 2.6 or later"
.endif

global
  uid {uid}
  gid {gid}
  nbthread {threads}
  maxconn {connections}
  stats socket "unix@${{LISTEN_PID}}.sock" mode 600 level admin
  lua-load {script}
  log fd@{log} format raw daemon err
  ssl-load-extra-files none
  ssl-default-bind-options ssl-min-ver TLSv1.2
  ssl-default-bind-ciphers ECDHE+AESGCM:ECDHE+CHACHA20

ring {ring}
  format raw
  size 16384

defaults
  mode http
  timeout client 60s
  timeout http-request 30s
  timeout http-keep-alive 60s
  timeout connect 30s
  timeout server 24d
  timeout tunnel 24d
  retries 1
  option redispatch 1
  option clitcpka
  option abortonclose
  option idle-close-on-response
  option http-ignore-probes
  option dontlognull
  option dontlog-normal

backend sources
  stick-table type ipv6 size {connections} expire 10s store conn_cur

backend unknown_host
  http-request return status 404 content-type text/plain string "No service has this host name.\n"
)";

constexpr std::string_view kIsGrpc =
    "{ fc_http_major 2 } { req.hdr(content-type),field(1,+),field(1,;) -m str application/grpc }";

class Writer {
 public:
  explicit Writer(const Settings& settings) : settings_(settings) {}

  std::string write(std::span<const Site> sites) {
    text_ = fmt::format(kPreamble, fmt::arg("uid", settings_.uid), fmt::arg("gid", settings_.gid),
                        fmt::arg("threads", settings_.threads), fmt::arg("script", kScriptFile),
                        fmt::arg("ring", kErrorRing), fmt::arg("log", sites.size() + 3),
                        fmt::arg("connections", settings_.max_connections));
    for (size_t i = 0; i < sites.size(); ++i) frontend(sites[i], i + 3);
    for (const auto& [name, rule] : helpers_) line("\nbackend {}\n  {}", name, rule);
    for (const auto& [name, used] : services_) backends(name, used);
    // At the end, so that a fault in the lines above is still shown.
    line("\nglobal\n  quiet");
    return std::move(text_);
  }

 private:
  struct Used {
    const config::Service* service = nullptr;
    std::set<std::string_view> protocols;
  };

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  // Each of these three gives a backend's name, and notes that the backend is needed.
  std::string workers(const Route& route, std::string_view protocol) {
    const std::string name = escaped(route.service->name);
    services_[name].service = route.service;
    services_[name].protocols.insert(protocol);
    return fmt::format("{}.{}", name, protocol);
  }

  std::string redirect(const config::Service& service) {
    const uint16_t port = std::ranges::find_if(service.process.listen, [](const config::Listen& each) {
                            return each.tls && each.http && !each.address.is_unix();
                          })->address.port;
    std::string name = fmt::format("redirect_{}", port);
    helpers_[name] =
        fmt::format(R"(http-request redirect code 308 prefix 'https://%[req.fhdr(host),regsub(:\d*$,)]{}')",
                    port == 443 ? "" : fmt::format(":{}", port));
    return name;
  }

  std::string acme_client(const Address& address) {
    std::string name = "acme_" + os::instance_name(address.text());
    helpers_[name] = fmt::format("server client {}", address.reachable().text());
    return name;
  }

  void frontend(const Site& site, size_t fd) {
    const config::Listen& listen = site.listen();
    line("\nfrontend {}{}", kPublicFrontend, fd);
    if (!listen.http) line("  mode tcp");
    bind(site, fd);
    line("  log global\n  log-format '%ci %b/%s: status %ST, state %tsc, %rc retries, %Tt ms'");

    if (!listen.address.is_unix()) {
      line("  tcp-request connection track-sc0 src table sources");
      line("  tcp-request connection reject if {{ sc0_conn_cur gt {} }}", settings_.max_connections / 4 * 3);
    }
    // What fails before this rule, such as a TLS handshake, stays below the log's level.
    line("  tcp-request content set-log-level err");
    if (listen.opaque) return line("  default_backend {}", workers(site.routes[0], kTcp));
    if (!listen.http) recognise_http(fd);
    forwarding_headers(listen);
    if (!listen.http) line("  use_backend {} unless {{ req.ver -m found }}", workers(site.routes[0], kTcp));
    route_by_host(site);
  }

  void bind(const Site& site, size_t fd) {
    std::string options;
    if (site.listen().tls) options += " ssl crt " + site.certificate_dir;
    if (site.listen().tls && site.listen().http) options += " alpn h2,http/1.1";
    // Without this, HAProxy refuses to start while it has no certificate at all.
    if (site.listen().tls && !site.has_certificate) options += " strict-sni";
    line("  bind fd@{} backlog {}{}", fd, site.listen().backlog, options);
  }

  // A connection that stays silent may be waiting for the server to speak. Once a worker has answered in
  // HTTP, it counts as HTTP, as browsers connect ahead of their requests. A 400 proves nothing: it is how a
  // server that does its own TLS answers plain HTTP. `req.len 0` would hold other bytes for the whole delay.
  void recognise_http(size_t fd) {
    line("  tcp-request inspect-delay 250ms");
    line("  tcp-request content switch-mode http if HTTP");
    line("  tcp-request content switch-mode http if {{ var(proc.http{}) -m found }} !{{ req.len gt 0 }}", fd);
    line(
        "  http-response set-var(proc.http{0}) bool(1) unless {{ var(proc.http{0}) -m found }} || {{ status "
        "400 }}",
        fd);
  }

  // CGI and its heirs take `_` in a header's name for `-`.
  void forwarding_headers(const config::Listen& listen) {
    line("  http-request del-header ^(x[-_](forwarded|real[-_]ip$)|forwarded$) -m reg");
    line("  http-request add-header x-forwarded-proto {}", listen.tls ? "https" : "http");
    if (listen.address.is_unix()) return;
    const std::string_view client = listen.address.host == "::" ? "src,regsub(^::ffff:,)" : "src";
    line("  http-request add-header x-forwarded-for %[{0}]\n  http-request add-header x-real-ip %[{0}]",
         client);
  }

  // The first rule that matches wins: whole names, then wildcards from the longest, then any other name.
  void route_by_host(const Site& site) {
    std::vector<std::pair<std::string_view, const Route*>> hosts;
    for (const Route& route : site.routes) {
      for (const std::string& host : route.listen->hosts) hosts.emplace_back(host, &route);
    }
    std::ranges::stable_sort(hosts, std::greater(), [](const auto& each) {
      return each.first.starts_with('*') ? each.first.size() : SIZE_MAX;
    });
    if (!hosts.empty()) line("  http-request set-var(txn.host) req.fhdr(host),field(1,:),rtrim(.),lower");
    for (const auto& [host, route] : hosts) {
      const bool wild = host.starts_with('*');
      send(*route,
           fmt::format(" {{ var(txn.host) -m {} -- {} }}", wild ? "end" : "str", host.substr(wild ? 1 : 0)));
    }
    if (site.listen().hosts.empty()) return send(site.routes[0], "");
    line("  default_backend unknown_host");
  }

  // `condition` is empty, or starts with a space.
  void send(const Route& route, std::string_view condition) {
    const std::string only_if = condition.empty() ? "" : fmt::format(" if{}", condition);
    const config::Listen& listen = *route.listen;
    if (listen.acme_challenge) {
      line("  use_backend {} if{} {{ path_beg /.well-known/acme-challenge/ }}",
           acme_client(*listen.acme_challenge), condition);
    }
    if (listen.redirect) return line("  use_backend {}{}", redirect(*route.service), only_if);
    if (!listen.h2) line("  use_backend {} if{} {}", workers(route, kH2), condition, kIsGrpc);
    line("  use_backend {}{}", workers(route, listen.h2 ? kH2 : kHttp), only_if);
  }

  void backends(const std::string& name, const Used& used) {
    const bool sticky = std::ranges::any_of(used.service->process.listen, &config::Listen::sticky);
    line("\nbackend {}.{}\n  server {} 127.0.0.1:1 disabled", name, kGate, kGateServer);
    line("  stick-table type integer size {} store conn_cnt", 2 * kLatencyBuckets);
    if (sticky) line("\nbackend {}.{}\n  stick-table type ipv6 size 100k expire 1h", name, kClients);
    for (const std::string_view protocol : used.protocols) {
      line("\nbackend {}.{}", name, protocol);
      // With the hash, two instances of the proxy agree on the worker for a client that neither has seen.
      if (sticky)
        line("  balance source\n  hash-type consistent\n  stick on src table {}.{}", name, kClients);
      if (!sticky) line("  balance leastconn");
      if (protocol != kTcp) measure_answers(name);
      wait_at_gate(name, protocol, used.service->policy.start_timeout);
      retry(protocol);
      way_back_to_gate(fmt::format("{}.{}", name, protocol), protocol);
    }
  }

  // Dead workers refuse connections until the supervisor has disabled them, and HAProxy tries the next
  // without a pause, so it needs many tries. A GET may also outlive a worker that took it, but only one, or a
  // request that crashes workers would reach them all. HAProxy has a single limit for both, so the second is
  // counted here: `tcp-response` rules run for each connection that was made.
  void retry(std::string_view protocol) {
    line("  retries 500");
    if (protocol == kTcp) return;
    line("  http-reuse always\n  retry-on conn-failure empty-response");
    line("  http-request disable-l7-retry unless {{ method GET HEAD OPTIONS }}");
    line("  tcp-response inspect-delay 24d");
    line("  tcp-response content lua.bad_gateway if {{ var(txn.sent) -m found }} !{{ res.ver -m found }}");
    line("  tcp-response content set-var(txn.sent) bool(1)");
  }

  // To time every request would cost too much, so beyond 100 a second it is one in 32.
  void measure_answers(const std::string& name) {
    line("  http-request set-var(txn.asked) date(0,us) if {{ be_sess_rate le 100 }} || {{ rand(32) 0 }}");
    line(
        "  http-response track-sc1 date(0,us),sub(txn.asked),map_int_int({}) table {}.{} if {{ "
        "var(txn.asked) -m found }} {{ status ge 200 }}",
        kLatencyMapFile, name, kGate);
    line("  http-response set-var(txn.failed) be_name,debug(error,{}) if {{ status 500:599 }}", kErrorRing);
  }

  void wait_at_gate(const std::string& name, std::string_view protocol, Duration limit) {
    const std::string closed = fmt::format("{{ nbsrv({}.{}) 0 }}", name, kGate);
    const bool tcp = protocol == kTcp;
    if (tcp) line("  mode tcp\n  no option abortonclose\n  tcp-request inspect-delay 24d");
    const std::string_view rule = tcp ? "tcp-request content" : "http-request";
    line("  {} lua.wait_for {}.{} {} if {}", rule, name, kGate,
         std::chrono::ceil<std::chrono::seconds>(limit).count(), closed);
    line("  {} {} if {}", rule, tcp ? "reject" : "deny deny_status 503", closed);
  }

  // A retry skips the backend's rules, and would fail if no worker were left. So it goes to a backup server,
  // which is a frontend of this same backend.
  void way_back_to_gate(const std::string& backend, std::string_view protocol) {
    const std::string socket = "unix@waiting-" + os::instance_name(backend);
    const std::string_view version = protocol == kH2 ? " proto h2" : "";
    line("  server {} {} backup non-stick send-proxy-v2 pool-max-conn 0{}", kWaitingServer, socket, version);
    line("\nfrontend {}.{}\n  timeout client 24d", backend, kWaitingServer);
    line("  bind {} uid {} mode 600 accept-proxy{}", socket, settings_.uid, version);
    line("  {}\n  default_backend {}", protocol == kTcp ? "mode tcp" : "http-request disable-l7-retry",
         backend);
  }

  const Settings& settings_;
  std::string text_;
  std::map<std::string, std::string> helpers_;  // backends of one line
  std::map<std::string, Used> services_;        // by escaped name
};

}  // namespace

std::string haproxy_config(std::span<const Site> sites, const Settings& settings) {
  return Writer(settings).write(sites);
}

std::string latency_map() {
  std::string text;
  uint32_t lowest = 0;
  for (const uint32_t bound : kLatencyBounds)
    text += fmt::format("{}:{} {}\n", std::exchange(lowest, bound + 1), bound, latency_bucket(bound));
  return text + fmt::format("{}: {}\n", lowest, kLatencyBuckets - 1);
}

std::string admin_socket(pid_t pid) { return fmt::format("{}.sock", pid); }

}  // namespace kume::proxy
