#include "drill/drill.h"

#include <strings.h>

#include <algorithm>
#include <cstdio>

#include "drill/report.h"
#include "drill/steps.h"
#include "drill/subject.h"
#include "logs/text.h"

namespace kume::drill {
namespace {

template <class... Args>
Error unfit(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...), control::kBadRequest};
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
Result<Drill> prepare(const control::Client& client, const Options& options) {
  const std::string& name = options.service;
  if (!options.path.starts_with('/') ||
      std::ranges::any_of(options.path, [](char c) { return c <= ' ' || c > '~'; })) {
    return unfit("--path must start with / and have its spaces and special characters percent-encoded");
  }
  const Subject subject = KUME_TRY(observe(client, name));
  if (!subject.listener) return unfit("{} has no `listen`, so there is nothing to send requests to", name);
  if (!subject.respawns) {
    return unfit("{} might stay down after a kill, because of its `restart` or `max_restarts`", name);
  }
  if (!subject.steady) {
    return error("a drill needs every worker ready and no rollout under way, but {} is {}", name,
                 subject.state);
  }
  const Target target{*subject.listener, options.path};
  HttpClient first(target, true);
  const Attempt trial = first.get(Clock::now() + kAnswerTimeout);
  if (trial.fate != Fate::answered) {
    return error("GET {} on {} fails before any drill ({}); it needs plain HTTP, and a --path that works",
                 options.path, target.address.text(), trial.detail);
  }
  if (!options.yes && !confirmed(name, subject.ready.size())) {
    return unfit("nothing was killed; answer y, or give --yes");
  }
  // Users' clients reuse connections whenever the server lets them, however the listener is declared.
  return Drill{client, name, target, subject.http || first.connected()};
}

}  // namespace

Result<bool> run(const control::Client& client, const Options& options, void (*show)(std::string_view)) {
  const Drill drill = KUME_TRY(prepare(client, options));
  if (!options.json) {
    show(logs::terminal_safe(fmt::format(
        "{}: {} clients on {}{}, {}", drill.service, kClients, drill.target.address.text(), drill.target.path,
        drill.keep_alive ? "half with keep-alive" : "one request a connection")));
    show("\n\n" + table_head());
  }
  std::vector<Finding> findings;
  for (const Step step : {Step::kill_one, Step::kill_all, Step::restart}) {
    findings.push_back(KUME_TRY(perform(drill, step)));
    if (!options.json) show(table_row(findings.back()));
    if (!findings.back().recovery) break;
  }
  show(options.json ? json_report(drill, findings) : "\n" + verdict(findings));
  return all_kept(findings);
}

}  // namespace kume::drill
