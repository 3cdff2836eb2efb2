#include <algorithm>
#include <cctype>

#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"

namespace kume::config {
namespace {

using namespace std::chrono_literals;
using namespace types;

Result<> check_header_name(std::string_view name) {
  const auto is_token = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  };
  if (!name.empty() && std::all_of(name.begin(), name.end(), is_token)) return {};
  return error("a header's name is made of letters, digits and dashes, with no colon or blank");
}

const Table<Probe>& probe_keys() {
  static const Table<Probe> table(
      "probe", "Probe keys",
      {
          {"http", &Probe::target, verbatim("path or URL"), kNone,
           "GET this path from the service's first listener, or this `http://` URL."},
          {"headers", &Probe::headers, templates_by_name("names and values", check_header_name), kNone,
           "Headers for `http`."},
          {"status", &Probe::status, list(integer(100, 599)), described("200 to 399"),
           "The answers to `http` that pass."},
          {"tcp", &Probe::target, verbatim("address"), kNone,
           "Connect to this address. It cannot be one in `listen`, which accepts whether or not a worker "
           "lives."},
          {"exec", &Probe::command, command(), kNone, "Run this as the worker is run. Exit status 0 passes."},
          {"shell", &Probe::command, shell(), "false", "Run `exec` with `/bin/sh -c`."},
          {"interval", &Probe::interval, duration(1ms), described("`10s` for `health`, `100ms` for `ready`"),
           "The time between tries."},
          {"timeout", &Probe::timeout, duration(1ms), "5s", "A try that takes longer has failed."},
          {"failures", &Probe::failures, integer(1, 1000), "3",
           "For `health`: this many failures in a row make a worker unhealthy."},
      });
  return table;
}

Result<> read_probe(const Node& node, Reader& reader, Probe& probe, Duration interval) {
  probe_keys().apply_defaults(reader, probe);
  probe.interval = interval;
  KUME_TRY(probe_keys().read(node, reader, probe));
  const bool http = node.find("http");
  const bool tcp = node.find("tcp");
  const bool exec = node.find("exec");
  if (http + tcp + exec != 1) return error("a probe needs exactly one of http, tcp and exec");
  probe.kind = http ? Probe::Kind::http : tcp ? Probe::Kind::tcp : Probe::Kind::exec;
  for (const auto& [key, kind] : {std::pair{"headers", "http"}, {"status", "http"}, {"shell", "exec"}}) {
    if (node.find(key) && !node.find(kind)) {
      reader.report(node.place_of(key),
                    fmt::format("\"{}\" applies only to an {} probe; remove it", key, kind));
    }
  }
  return {};
}

}  // namespace

Type<Probe> health_type() {
  return {probe_keys().shape(), [](const Node& node, Reader& reader, Probe& probe) {
            return read_probe(node, reader, probe, 10s);
          }};
}

Type<ServiceDraft> ready_type() {
  const Type<Ready> named = choice<Ready>({"auto", "notify", "node-ipc"});
  return {
      any_of(named.shape.title + ", or " + probe_keys().shape().title, {named.shape, probe_keys().shape()}),
      [named](const Node& node, Reader& reader, ServiceDraft& service) -> Result<> {
        if (node.kind != Node::Kind::map) return named.read(node, reader, service.ready);
        Probe probe;
        KUME_TRY(read_probe(node, reader, probe, 100ms));
        service.ready = Ready::probe;
        service.ready_probe = std::move(probe);
        return {};
      }};
}

}  // namespace kume::config
