#include "import/pm2_policy.h"

#include <algorithm>

#include "config/text.h"
#include "config/units.h"

namespace kume::importer {
namespace {

using namespace config;

std::string time_text(int64_t milliseconds) {
  return milliseconds % 1000 ? fmt::format("{}ms", milliseconds) : fmt::format("{}s", milliseconds / 1000);
}

void set_restarts(App& app, Service& service) {
  if (!app.flag("autostart", true)) service.set("autostart", "false");
  const bool restarts = app.flag("autorestart", true);
  const std::vector<std::string> final_codes = app.words({"stop_exit_codes"});
  if (!restarts || !final_codes.empty()) service.set("restart", restarts ? "on-failure" : "never");
  if (!final_codes.empty()) service.set("success_codes", list(final_codes));

  const int64_t uptime = app.milliseconds("min_uptime").value_or(1000);
  const int64_t first_wait = app.milliseconds("exp_backoff_restart_delay").value_or(0);
  const int64_t delay = app.milliseconds("restart_delay").value_or(0);
  const int64_t most = app.number("max_restarts").value_or(16);
  if (uptime != 1000) service.set("min_uptime", time_text(uptime));
  if (uptime > 30'000) service.set("start_timeout", time_text(uptime + 60'000));
  if (restarts && (first_wait || delay))
    service.set("restart_delay", time_text(first_wait ? first_wait : delay));
  // PM2 gives up at the `most`th early exit, but only within `most * uptime`, and waits use that time up.
  if (restarts && first_wait) {
    service.set("backoff",
                inline_map({{"min", time_text(std::min<int64_t>(first_wait, 15'000))}, {"max", "15s"}}));
  } else if (restarts && delay < uptime && most <= 1'000'000) {
    service.set("backoff", inline_map({{"reset", time_text(uptime)},
                                       {"max_restarts", std::to_string(std::max<int64_t>(most - 1, 1))}}));
  }

  if (const std::string cron = app.text({"cron_restart", "cron"}); !cron.empty() && cron != "0") {
    service.note(
        fmt::format("cron_restart {} has no equivalent: {}", quote(cron),
                    restarts ? "run `supervisor restart` from cron, or from a service with a schedule"
                             : "`schedule` suits a job, but neither runs it at start-up nor interrupts it"));
  }
  if (const std::string size = app.text({"max_memory_restart"}); !size.empty() && size != "0") {
    const Result<uint64_t> bytes = parse_size(size);
    if (!bytes) app.faults.push_back("\"max_memory_restart\": " + bytes.error().message);
    service.set("max_memory",
                scalar(std::string_view("KMG").find(size.back()) == std::string::npos ? size : size + "iB"));
  }
}

void set_start_and_stop(App& app, Service& service) {
  if (app.flag("wait_ready", false)) service.set("ready", "node-ipc");
  if (const auto wait = app.milliseconds("listen_timeout")) {
    if (*wait > 60'000) service.set("start_timeout", time_text(*wait));
    service.note("listen_timeout let PM2 go on without a ready worker; here that fails, at start_timeout");
  }
  service.set("stop_signal", "INT");
  if (app.flag("treekill", true)) service.set("stop_scope", "tree");
  service.set("stop_timeout", time_text(app.milliseconds("kill_timeout").value_or(1600)));
}

void set_logs(App& app, Service& service) {
  bool silent = true;
  for (const App::Names names :
       {App::Names{"out_file", "out", "output", "out_log"},
        App::Names{"error_file", "error", "err", "err_file", "err_log"}, App::Names{"log_file", "log"}}) {
    const std::string path = app.text(names);
    const bool combined = *names.begin() == std::string_view("log_file");
    if (path == "/dev/null" || path == "NULL" || path == "false" || (combined && path.empty())) continue;
    silent = false;
    if (path.empty() || path == "true") continue;
    service.note(fmt::format("{} {} is not written: see `supervisor logs`, and the key logs.dir",
                             *names.begin(), path));
  }
  app.find({"merge_logs", "combine_logs", "time"});  // a service's log is always merged and stamped
  if (app.text({"log_type"}) == "json") service.set("logs", "{format: json}");
  if (app.flag("disable_logs", false) || silent) service.set("logs", "{files: false, console: false}");
}

}  // namespace

void set_policy(App& app, Service& service) {
  set_restarts(app, service);
  set_start_and_stop(app, service);
  set_logs(app, service);
}

}  // namespace kume::importer
