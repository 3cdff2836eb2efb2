#include "drill/drill.h"

#include <strings.h>

#include <algorithm>
#include <cstdio>

#include "config/text.h"
#include "drill/report.h"
#include "drill/steps.h"
#include "logs/text.h"

namespace kume::drill {
namespace {

template <class... Args>
api::ClientError reject(fmt::format_string<Args...> format, Args&&... args) {
  return api::bad_request(error(format, std::forward<Args>(args)...));
}

bool confirmed(const std::string& service, size_t workers) {
  fmt::print(
      stderr,
      "This kills one worker of {}, then all {}, with SIGKILL, and then restarts it. Real requests that "
      "they have accepted are lost.\nGo on? [y/N] ",
      service, workers);
  char answer[8] = "";
  if (std::scanf("%*[ \t]") == EOF || std::scanf("%7[^ \t\r\n]", answer) != 1) return false;
  return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

// The first that is declared as HTTP and leads to the workers, or else the first.
size_t listener_to_drill(const api::ServiceStatus& service) {
  for (size_t i = 0; i < std::min(service.protocols.size(), service.listen.size()); ++i) {
    const bool redirects = service.proxy && service.proxy->listeners.at(i).redirect;
    if (service.protocols[i] == api::Protocol::http && !redirects) return i;
  }
  return 0;
}

Result<Target> target_of(const api::ServiceStatus& service, size_t index, const std::string& path) {
  Target target{KUME_TRY(parse_address(service.listen[index])).reachable(), path};
  if (!service.proxy) return target;
  const api::ProxyListener& listener = service.proxy->listeners.at(index);
  target.proxied = true;
  if (!listener.hosts.empty()) target.host = config::replace_all(listener.hosts[0], "*", "drill");
  if (listener.tls) target.tls = KUME_TRY(net::load_tls("", ""));
  return target;
}

// Nothing is killed unless the service can be expected to come back, and its answers can be judged.
api::ClientResult<Drill> prepare(const api::Client& client, const Options& options) {
  const std::string& name = options.service;
  if (!options.path.starts_with('/') ||
      std::ranges::any_of(options.path, [](char c) { return c <= ' ' || c > '~'; })) {
    return reject("--path must start with / and have its spaces and special characters percent-encoded");
  }
  const api::ServiceStatus service = KUME_TRY(service_status(client, name));
  if (service.listen.empty())
    return reject("{} has no `listen`, so there is nothing to send requests to", name);
  if (!service.respawns) {
    return reject("{} might stay down after a kill, because of its `restart` or `max_restarts`", name);
  }
  if (!is_steady(service)) {
    return error("a drill needs every worker ready and no rollout under way, but {} is {}", name,
                 name_of(service.state));
  }
  const size_t index = listener_to_drill(service);
  const bool http = index < service.protocols.size() && service.protocols[index] == api::Protocol::http;
  const Target target = KUME_TRY(target_of(service, index, options.path));
  const std::atomic<TimePoint> give_up = Clock::now() + kAnswerTimeout;
  Requester first(target, true, give_up);
  const Attempt trial = first.get();
  if (trial.kind != AttemptKind::answered) {
    return error("GET {} on {} fails before any drill ({}); it needs HTTP/1.1, and a --path that works",
                 options.path, target.address.text(), trial.detail);
  }
  if (!options.yes && !confirmed(name, service.wanted)) {
    return reject("nothing was killed; answer y, or give --yes");
  }
  // Users' clients reuse connections whenever the server lets them, however the listener is declared.
  return Drill{client, name, target, http || first.connected()};
}

}  // namespace

api::ClientResult<bool> run(const api::Client& client, const Options& options,
                            void (*show)(std::string_view)) {
  const Drill drill = KUME_TRY(prepare(client, options));
  if (!options.json) {
    show(logs::terminal_safe(fmt::format(
        "{}: {} clients on {}{}, {}", drill.service, kClients, drill.target.address.text(), drill.target.path,
        drill.keep_alive ? "half with keep-alive" : "one request a connection")));
    show("\n\n" + table_head());
  }
  std::vector<StepResult> results;
  for (const Step step : {Step::kill_one, Step::kill_all, Step::restart}) {
    results.push_back(KUME_TRY(perform(drill, step)));
    if (!options.json) show(table_row(results.back()));
    if (!results.back().recovery) break;
  }
  show(options.json ? json_report(drill, results) : "\n" + verdict(results));
  return all_kept(results);
}

}  // namespace kume::drill
