#include "config/scratch.h"
#include "proxy/certificates.h"
#include "proxy/commands.h"
#include "proxy/haproxy_config.h"
#include "proxy/names.h"
#include "proxy/port.h"

namespace kume::proxy {
namespace {

using config::Scratch;
using config::value_of;
using config::Words;

std::string config_for(std::string_view yaml) {
  const config::Config loaded = Scratch().config(yaml);
  return haproxy_config(sites_of(loaded.services), {.max_connections = 1000});
}

const Address kOld{"127.0.0.1", 61000};
const Address kNew{"127.0.0.1", 61001};

Stats serving(const Address& worker) {
  Stats stats;
  stats.services["web"] = {.gate_open = true,
                           .backends = {{"http", {{"waiting", {true}}, {server_name(worker), {true}}}}}};
  return stats;
}

TEST_CASE("a listener's keys imply the proxy") {
  for (const std::string keys : {"sticky: true", "hosts: a.test", "tls: {cert: c, key: k}", "protocol: h2"}) {
    const auto loaded =
        Scratch().config("services: {web: {command: x, listen: {address: 80, " + keys + "}}}");
    CHECK(loaded.services[0].process.pass == config::Pass::proxy);
    CHECK(loaded.services[0].policy.overlap == !keys.starts_with("sticky"));
  }
}

TEST_CASE("keys that the proxy can't honour are refused") {
  const auto errors = [](const std::string& keys) {
    return Scratch().errors("services: {web: {command: x, " + keys + "}}");
  };
  CHECK_HAS(errors("listen: 'https://127.0.0.1:443'"), "needs a certificate");
  CHECK_HAS(errors("listen: {address: 'http://127.0.0.1:80', tls: {cert: c, key: k}}"), "write https://");
  CHECK_HAS(errors("listen: {address: 80, hosts: 'a.test }'}"), "is not a host name");
  CHECK_HAS(errors("listen: {address: 80, hosts: \"a\\n  server x\"}"), "is not a host name");
  CHECK_HAS(errors("listen: {address: 80, hosts: 'a.test:80'}"), "is not a host name");
  CHECK_HAS(errors("listen: {address: 80, hosts: []}"), "names no host");
  CHECK_HAS(errors("listen: {address: 80, hosts: a.test, protocol: tcp}"), "acts on HTTP requests");
  CHECK_HAS(errors("listen: {address: 80, redirect: true}"), "needs an https:// listener");
  CHECK_HAS(errors("listen: {address: 'unix:s', sticky: true}"), "has none");
  CHECK_HAS(errors("listen: {address: 80, sticky: true}, pass: preload"), "only the proxy");
  CHECK_HAS(errors("pass: proxy"), "add \"listen\"");
  CHECK_HAS(errors("pass: proxy, listen: 80, env: {PORT: 80}"), "a PORT of its own");
}

TEST_CASE("services share an address only if each request has one place to go") {
  const auto errors = [](const std::string& other) {
    return Scratch().errors(
        "services: {a: {command: x, listen: {address: 80, hosts: a.test}}, b: {command: x, listen: " + other +
        "}}");
  };
  CHECK_HAS(errors("{address: 80, hosts: A.test}"), "both name the host \"a.test\"");
  CHECK_HAS(errors("80"), "give each its \"hosts\"");
  CHECK_HAS(errors("{address: '0.0.0.0:80', hosts: b.test}"), "the same address");
  CHECK_HAS(errors("{address: 80, hosts: b.test, tls: {cert: c, key: k}}"), "both or neither");
}

TEST_CASE("whole names come before wildcards, and longer wildcards before shorter") {
  const std::string text = config_for(R"(services:
    wide: {command: x, listen: {address: 80, hosts: "*.test"}}
    rest: {command: x, listen: "http://127.0.0.1:80", pass: proxy}
    narrow: {command: x, listen: {address: 80, hosts: "*.a.test"}}
    whole: {command: x, listen: {address: 80, hosts: b.a.test}})");
  const auto at = [&](const std::string& name) { return text.find("use_backend " + name + ".http"); };
  CHECK(at("whole") < at("narrow"));
  CHECK(at("narrow") < at("wide"));
  CHECK(at("wide") < at("rest"));
  CHECK(at("rest") != std::string::npos);
}

TEST_CASE("names and paths stay out of HAProxy's syntax") {
  const std::string text = config_for(R"(services:
    "ş@1.x": {command: x, listen: {address: "unix:/odd # path", tls: {cert: "/odd $cert", key: "/odd 'key"}}})");
  CHECK_HAS(text, "backend :c5:9f:401:2ex.http\n");
  CHECK(text.find("odd") == std::string::npos);
  CHECK(escaped("a.b") != escaped("a:2eb"));
}

TEST_CASE("nothing but PEM blocks is kept of a certificate's file") {
  CHECK(pem_blocks(
            "Bag Attributes\r\n-----BEGIN X-----\r\nAb+/\r\n\r\n;quit\nCd==\n-----END X-----\n\nshow stat") ==
        "-----BEGIN X-----\nAb+/\nCd==\n-----END X-----\n");
}

TEST_CASE("a new worker is enabled before the old one is disabled") {
  CHECK(commands_to_reach({{{"web", {kOld}}}}, serving(kOld)).empty());
  CHECK(
      commands_to_reach({{{"web", {kNew}}}}, serving(kOld)) ==
      Words{"add server web.http/port61001 127.0.0.1:61001 id 61001 pool-max-conn -1 pool-purge-delay 250ms",
            "enable server web.http/port61001", "disable server web.http/port61000"});
}

TEST_CASE("the gate closes before the last worker goes, and opens after the first has come") {
  Stats stats = serving(kOld);
  CHECK(commands_to_reach({}, stats) ==
        Words{"disable server web.gate/open", "disable server web.http/port61000"});
  stats.services["web"].gate_open = false;
  stats.services["web"].backends["http"]["port61000"].enabled = false;
  CHECK(commands_to_reach({{{"web", {kOld}}}}, stats) ==
        Words{"enable server web.http/port61000", "enable server web.gate/open"});
  CHECK(commands_to_reach({.stopped = {"web"}}, stats) ==
        Words{"disable server web.http/waiting", "enable server web.gate/open"});
}

TEST_CASE("a request that went back to the gate is counted once") {
  const std::string table =
      "New server registered.\n\n# pxname,svname,scur,stot,status,hrsp_5xx,rtime,mode,\n"
      "listener:3,FRONTEND,4,9,OPEN,,,http,\nlistener:4,FRONTEND,1,9,STOP,,,http,\n"
      "web.gate,open,0,0,no check,,,http,\n"
      "web.http,waiting,1,5,no check,1,0,http,\nweb.http,port61000,2,99,MAINT,2,0,http,\n"
      "web.http,BACKEND,4,105,UP,4,12,http,\n\n";
  const Stats stats = value_of(parse_stats(table));
  const Traffic& traffic = stats.services.at("web").traffic;
  CHECK(std::vector<uint64_t>{traffic.requests, traffic.errors, traffic.active, traffic.waiting} ==
        std::vector<uint64_t>{100, 3, 2, 1});
  CHECK(traffic.latency_ms == 12);
  CHECK(stats.services.at("web").gate_open);
  CHECK_FALSE(stats.services.at("web").backends.at("http").at("port61000").enabled);
  CHECK(stats.open_frontends == Words{"listener:3"});
  CHECK_FALSE(static_cast<bool>(parse_stats(table.substr(0, table.size() - 9))));
}

TEST_CASE("a table's entries are copied") {
  CHECK(commands_to_copy("web.clients",
                         "# table: web.clients, type: ipv6, size:102400, used:1\n"
                         "0x1: key=::ffff:10.0.0.1 use=0 exp=9 server_id=61000 server_key=x\n") ==
        Words{"set table web.clients key ::ffff:10.0.0.1 data.server_id 61000"});
}

TEST_CASE("a port is not chosen twice while it is reserved") {
  const Port first = value_of(choose_port("same"));
  CHECK(value_of(choose_port("same")).number != first.number);
}

}  // namespace
}  // namespace kume::proxy
