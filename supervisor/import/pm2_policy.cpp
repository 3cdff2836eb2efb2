#include "import/pm2_policy.h"

#include <algorithm>

#include "config/cron.h"
#include "config/globs.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"
#include "import/pm2_command.h"

namespace kume::importer {
namespace {

using namespace config;

std::string time_text(int64_t milliseconds) {
  return milliseconds % 1000 ? fmt::format("{}ms", milliseconds) : fmt::format("{}s", milliseconds / 1000);
}

void set_restarts(App& app, Service& service) {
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
}

// PM2 measures only the process that it starts. With these, that stays small while a child does the work.
bool is_wrapper(App& app) {
  const std::string script = app.text({"script", "exec", "cmd", "command"});
  const std::string program = script.substr(0, script.find(' '));
  const std::string file = program.substr(program.rfind('/') + 1);
  const std::string_view wrappers =
      " npm npm-cli npx yarn pnpm pnpx corepack nodemon tsx concurrently cross-env dotenv sh bash ";
  return wrappers.find(" " + file.substr(0, file.find('.')) + " ") != std::string_view::npos ||
         file.ends_with(".sh") || script.find_first_of("|&;") != std::string::npos;
}

void set_memory_limit(App& app, Service& service) {
  const std::string size = app.text({"max_memory_restart"});
  if (size.empty() || size == "0") return;
  const Result<uint64_t> bytes = parse_size(size);
  if (!bytes) app.errors.push_back("\"max_memory_restart\": " + bytes.error().message);
  const bool wrapper = is_wrapper(app);
  service.set(wrapper ? "x-max_memory" : "max_memory",
              scalar(std::string_view("KMG").find(size.back()) == std::string::npos ? size : size + "iB"));
  service.note(wrapper
                   ? "max_memory_restart is kept as x-max_memory, which is ignored: PM2 measured only this "
                     "wrapper, and max_memory counts its children too. Rename it once the size suits them all"
                   : "max_memory_restart measured one process every 30 s; max_memory counts its children "
                     "too, every second, so raise it if the app has any");
}

// An app that PM2 leaves alone when it has succeeded, and starts again by the clock, is a scheduled job.
bool set_schedule(App& app, Service& service) {
  const std::string cron = app.text({"cron_restart", "cron"});
  const bool restarts = app.flag("autorestart", true);
  const bool ends = !restarts || std::ranges::count(app.words({"stop_exit_codes"}), "0") > 0;
  if (cron.empty() || cron == "0") {
    if (!restarts) service.note(std::string(kJobAdvice));
    return false;
  }
  // A sixth field comes first, and holds the seconds.
  std::vector<std::string> fields = split_pm2_arguments(cron);
  if (fields.size() == 6 && to_integer(fields[0])) fields.erase(fields.begin());
  if (ends && next_run(join(fields, " "), WallClock::now())) {
    service.set("schedule", scalar(join(fields, " ")));
    service.note(
        "cron_restart became schedule, which neither runs the job at start-up nor interrupts a run, as PM2 "
        "did; for a server, remove it");
    return true;
  }
  service.note(fmt::format("cron_restart {} has no equivalent: {}", quote(cron),
                           ends ? "for a job, write a schedule in cron's five fields"
                                : "run `supervisor restart` from cron, or from a service with a schedule. If "
                                  "this is a job that ends by itself, give it the schedule instead"));
  return false;
}

void set_start_and_stop(App& app, Service& service) {
  const bool scheduled = set_schedule(app, service);
  // PM2 keeps to the clock even without `autostart`, which here would turn the schedule off.
  if (!app.flag("autostart", true) && !scheduled) service.set("autostart", "false");
  if (app.flag("wait_ready", false) && !scheduled) service.set("ready", "node-ipc");
  if (const auto wait = app.milliseconds("listen_timeout")) {
    if (*wait > 60'000) service.set("start_timeout", time_text(*wait));
    service.note("listen_timeout let PM2 go on without a ready worker; here that fails, at start_timeout");
  }
  service.set("stop_signal", "INT");
  const bool whole_tree = app.flag("treekill", true);
  service.set("stop_scope", whole_tree ? "tree" : "main");
  if (!whole_tree) {
    service.note(
        "treekill: false let children outlive the app. Here they get stop_signal when it has ended, and "
        "SIGKILL at stop_timeout; make a job that must outlast a restart a service of its own");
  }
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
    service.note(fmt::format("{} {} is not written: see `logs`, and the key logs.dir", *names.begin(), path));
  }
  app.find({"merge_logs", "combine_logs", "time"});  // a service's log is always merged and stamped
  if (app.text({"log_type"}) == "json") service.set("logs", "{format: json}");
  if (app.flag("disable_logs", false) || silent) service.set("logs", "{files: false, console: false}");
}

// Those of PM2's patterns that are plain globs. There a lone name counts only in `cwd`, and here at any
// depth.
std::vector<std::string> globs_of(const std::vector<std::string>& patterns, bool exclude, Service& service) {
  std::vector<std::string> globs;
  for (const std::string& pattern : patterns) {
    const bool negated = pattern.starts_with('!');
    const std::string path = pattern.substr(negated ? 1 : 0);
    // A regular expression of a JavaScript file arrives as {}.
    if (path.empty() || path == "{}" || path.find_first_of("\\(|") != std::string::npos ||
        !check_glob(path) || (exclude && negated)) {
      service.note(fmt::format("{} in {} is left out, as `watch` takes only plain globs",
                               path == "{}" ? "a regular expression" : quote(pattern),
                               exclude ? "ignore_watch" : "watch"));
      continue;
    }
    const bool excludes = exclude || negated;
    const bool lone =
        path.find('/') >= path.size() - 1 && (excludes || path.find_first_of("*?[") != std::string::npos);
    globs.push_back(fmt::format("{}{}{}", excludes ? "!" : "", lone ? "./" : "", literal(path)));
  }
  return globs;
}

void set_watch(App& app, Service& service) {
  const std::vector<std::string> ignored = app.words({"ignore_watch"});
  const boost::json::value* watch = app.find({"watch"});
  if (watch == nullptr) return;
  const std::string word = watch->is_array() ? "true" : app.text({"watch"});
  if (word.empty() || word == "false") return;
  const std::vector<std::string> paths = watch->is_array() ? app.words({"watch"})
                                         : word == "true"  ? std::vector<std::string>()
                                                           : std::vector{word};
  std::vector<std::string> globs = globs_of(paths, false, service);
  if (globs.empty() && !paths.empty()) return;
  std::ranges::move(globs_of(ignored, true, service), std::back_inserter(globs));
  service.set("watch", globs.empty() ? "true" : list(globs));
}

}  // namespace

void set_policy(App& app, Service& service) {
  set_restarts(app, service);
  set_memory_limit(app, service);
  set_start_and_stop(app, service);
  set_logs(app, service);
  set_watch(app, service);
}

}  // namespace kume::importer
