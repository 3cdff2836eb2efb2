#include "drill/drill.h"

#include <strings.h>

#include <algorithm>
#include <cstdio>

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
  // The first listener that is declared as HTTP, or else the first.
  const size_t index = std::ranges::find(service.protocols, api::Protocol::http) - service.protocols.begin();
  const bool http = index < std::min(service.protocols.size(), service.listen.size());
  const Target target{KUME_TRY(parse_address(service.listen[http ? index : 0])).reachable(), options.path};
  const std::atomic<TimePoint> give_up = Clock::now() + kAnswerTimeout;
  Requester first(target, true, give_up);
  const Attempt trial = first.get();
  if (trial.kind != AttemptKind::answered) {
    return error("GET {} on {} fails before any drill ({}); it needs plain HTTP, and a --path that works",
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
