#include "import/supervisord_program.h"

#include <numeric>

#include "config/spec.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::importer {
namespace {

using namespace config;

constexpr int64_t kLongestWait = 86400 * 365;

std::string template_scalar(std::string_view marked_text) { return scalar(to_template(marked_text)); }

// A number of seconds, which may stay a variable.
std::string seconds_of(Options& options, const std::string& key, int64_t fallback) {
  if (const std::string text = options.text(key).value_or(""); has_marks(text)) return text + "s";
  return fmt::format("{}s", options.number(key, fallback, 0, kLongestWait));
}

void set_socket(Options& options, Service& service) {
  std::string address = options.text("socket").value_or("");
  const bool is_unix = address.starts_with("unix://");
  if (!is_unix && !address.starts_with("tcp://")) {
    return options.report("socket", "expected unix:///PATH or tcp://HOST:PORT");
  }
  address = is_unix ? "unix:" + address.substr(7) : address.substr(6);
  Pairs listen = {{"address", template_scalar(address)}};
  if (is_unix) {
    listen.emplace_back("mode", template_scalar(options.text("socket_mode").value_or("0700")));
    if (const auto owner = options.text("socket_owner"))
      listen.emplace_back("owner", template_scalar(*owner));
  }
  if (const auto backlog = options.text("socket_backlog"))
    listen.emplace_back("backlog", template_scalar(*backlog));
  service.set("listen", listen.size() == 1 ? listen[0].second : inline_map(listen));
  service.set("pass", "stdin");
  service.set("overlap", "false");
}

void set_restarts(Options& options, Service& service) {
  const std::string wanted = lower(options.known_text("autorestart").value_or("unexpected"));
  const bool on_failure = wanted == "unexpected";
  const bool restarts = on_failure || options.flag("autorestart", true);
  if (on_failure || !restarts) service.set("restart", restarts ? "on-failure" : "never");
  if (const std::string codes = options.known_text("exitcodes").value_or("0"); codes != "0") {
    std::vector<std::string> items;
    for (const std::string_view code : split(codes, ',')) {
      if (const auto number = to_integer(trim(code)); number >= 0 && number <= 255) {
        items.push_back(std::to_string(*number));
      } else if (!codes.empty()) {
        options.report("exitcodes", "expected numbers from 0 to 255, with commas between them");
      }
    }
    service.set("success_codes", list(items));
  }
  const std::string start = seconds_of(options, "startsecs", 1);
  if (start != "1s") service.set("min_uptime", template_scalar(start));
  if (const auto number = to_integer(start.substr(0, start.size() - 1)); number > 30) {
    service.set("start_timeout", fmt::format("{}s", *number + 60));
  }
  const int64_t retries = std::min<int64_t>(options.number("startretries", 3, 0, INT64_MAX), 1'000'000);
  if (restarts && start == "0s") {
    // Every start counts as good, so supervisord goes on trying, once a second.
    service.set("backoff", "{max: 1s}");
  } else if (restarts) {
    // A program that has run for `startsecs` is restarted even with no retries.
    const std::string most = std::to_string(std::max<int64_t>(retries, 1));
    service.set("backoff",
                inline_map({{"min", "2s"}, {"reset", template_scalar(start)}, {"max_restarts", most}}));
    if (options.has("startretries"))
      service.note("where supervisord said FATAL, the event is gave_up; the key hooks can act on it");
  } else if (start == "0s") {
    service.note(std::string(kJobAdvice));
  }
}

void set_stopping(Options& options, Service& service) {
  if (const auto name = options.text("stopsignal"); name && has_marks(*name)) {
    service.set("stop_signal", template_scalar(*name));
  } else if (const Result<int> signal = parse_signal(name.value_or("TERM")); !signal) {
    options.report("stopsignal", signal.error().message);
  } else if (signal_name(*signal) != "SIGTERM") {
    service.set("stop_signal", signal_name(*signal).substr(3));
  }
  if (options.flag("stopasgroup", false)) service.set("stop_scope", "tree");
  if (!options.flag("killasgroup", true)) {
    service.note("killasgroup=false has no equivalent: a worker's descendants always end with it");
  }
  service.set("stop_timeout", template_scalar(seconds_of(options, "stopwaitsecs", 10)));
}

enum class Destination { file, console, nowhere };

Destination destination(Options& options, const std::string& stream, Service& service) {
  const bool was_inexact = options.inexact;  // the file's name is not used
  const std::string path = options.text(stream + "_logfile").value_or("auto");
  options.inexact = was_inexact;
  const std::string word = lower(path);
  const bool syslog = options.flag(stream + "_syslog", false) || word == "syslog";
  if (syslog) {
    service.note(
        "syslog has no equivalent: output goes to the log file and the console, which systemd keeps");
  }
  if (word == "none" || word == "off" || path == "/dev/null")
    return syslog ? Destination::file : Destination::nowhere;
  if (path == "/dev/stdout" || path == "/dev/stderr" || path.ends_with("/fd/1") || path.ends_with("/fd/2")) {
    return syslog ? Destination::file : Destination::console;
  }
  if (word != "auto" && word != "syslog") {
    service.note(fmt::format("{}_logfile {} is not written: see `logs`, and the key logs.dir", stream,
                             to_template(path)));
  }
  return Destination::file;
}

void set_logs(Options& options, Service& service) {
  const Destination out = destination(options, "stdout", service);
  const Destination err =
      options.flag("redirect_stderr", false) ? out : destination(options, "stderr", service);
  Pairs logs;
  // Both streams share one file, so the settings of stdout win.
  for (const std::string stream : {"stderr", "stdout"}) {
    if (const auto text = options.text(stream + "_logfile_maxbytes"); text && !has_marks(*text)) {
      // supervisord's KB, MB and GB are powers of 1,024.
      const std::string size = replace_all(lower(*text), "b", "ib");
      const Result<uint64_t> bytes = parse_size(size);
      if (bytes && *bytes >= 1000) {
        put(logs, "max_size",
            *bytes % (1 << 20) ? std::to_string(*bytes) : fmt::format("{}MiB", *bytes >> 20));
      } else if ((stream == "stdout" ? out : err) == Destination::file) {
        service.note(
            fmt::format("{}_logfile_maxbytes={} has no equivalent: logs are always rotated", stream, *text));
      }
    } else if (text) {
      put(logs, "max_size", template_scalar(*text));
    }
    if (const auto keep = options.text(stream + "_logfile_backups"))
      put(logs, "keep", template_scalar(*keep));
  }
  if (out != Destination::file && err != Destination::file) {
    const bool silent = out == Destination::nowhere && err == Destination::nowhere;
    logs = {{"files", "false"}, {silent ? "console" : "format", silent ? "false" : "raw"}};
  }
  if (!logs.empty()) service.set("logs", inline_map(logs));
}

std::string directory(Options& options, const Inherited& inherited) {
  std::string dir = options.text("directory").value_or(".");
  if (dir.starts_with('/') || has_marks(dir.substr(0, 1)) || starts_with_placeholder(dir)) return dir;
  return path_from(inherited.dir, dir);
}

struct Translation {
  Service service;
  bool autostarts = false;
  bool inexact = false;  // its processes need a service each
};

// The service that runs `options.process_numbers`.
Translation translate(Options options, const std::string& workers, bool fastcgi, const Inherited& inherited) {
  Service service{options.names["program_name"]};
  const std::string user = options.text("user").value_or(inherited.user);
  if (!user.empty()) options.shadowed = kUserVariables;
  if (fastcgi) options.shadowed.insert("PORT");

  const std::string process_name = options.text("process_name").value_or(service.name);
  const bool name_is_inexact = std::exchange(options.inexact, false);
  Pairs env = {{"SUPERVISOR_ENABLED", "1"},
               {"SUPERVISOR_GROUP_NAME", options.names["group_name"]},
               {"SUPERVISOR_PROCESS_NAME", process_name}};
  for (const Pairs& layer : {inherited.environment, options.environment()}) {
    env.insert(env.end(), layer.begin(), layer.end());
  }
  env = last_of_each(std::move(env));
  for (auto& [name, value] : env) value = to_template(value);

  if (!options.has("command")) options.report("command", "the key is missing; add it");
  if (const auto text = options.text("command")) {
    const Result<std::string> yaml =
        translate_command(*text, [&](const std::string& name, std::string_view syntax) {
          return options.value_holding(name, syntax);
        });
    yaml ? service.set("command", *yaml) : options.report("command", yaml.error().message);
  }
  if (workers != "1") service.set("workers", template_scalar(workers));
  fastcgi ? set_socket(options, service) : service.set("stdin", "open");
  service.set("dir", template_scalar(directory(options, inherited)));
  if (!user.empty()) {
    service.set("user", template_scalar(user));
    service.set("inherit_env", "true");
  }
  if (const std::string umask = options.text("umask").value_or(inherited.umask); !umask.empty()) {
    service.set("umask", template_scalar(umask));
  }
  if (inherited.open_files > 1024) service.set("limits", fmt::format("{{nofile: {}}}", inherited.open_files));

  const std::string autostart = options.text("autostart").value_or("");
  const bool starts = !has_marks(autostart) && options.flag("autostart", true);
  if (!starts) service.set("autostart", has_marks(autostart) ? template_scalar(autostart) : "false");
  set_restarts(options, service);
  set_stopping(options, service);
  set_logs(options, service);
  service.set("env", block_map(env));

  if (name_is_inexact)
    service.note("the number in SUPERVISOR_PROCESS_NAME is now the slot: from 0, and unpadded");
  for (std::string& note : options.notes) service.note(std::move(note));
  if (const auto keys = options.unused(); !keys.empty())
    service.note("no equivalent for " + join(keys, ", "));
  return {std::move(service), starts, options.inexact};
}

void count_processes(Options& options, int64_t count, int64_t first) {
  options.process_numbers.resize(count);
  std::iota(options.process_numbers.begin(), options.process_numbers.end(), first);
}

}  // namespace

Program translate_program(Options options, const std::string& name, const std::string& group, bool fastcgi,
                          const Inherited& inherited) {
  options.names["program_name"] = name;
  options.names["group_name"] = group;
  for (const auto& [variable, value] : inherited.environment) options.names["ENV_" + variable] = value;
  Program program{.priority = options.number("priority", 999, INT64_MIN, INT64_MAX)};
  const int64_t first = options.number("numprocs_start", 0);

  // A `numprocs` that is a variable stays one, provided that ${KUME_WORKER} gives the right process numbers
  // for any count.
  std::string workers = options.text("numprocs").value_or("1");
  Translation pool;
  if (has_marks(workers)) {
    options.names["numprocs"] = workers;
    count_processes(options, kMaxWorkers, first);
    pool = translate(options, workers, fastcgi, inherited);
  }
  if (!has_marks(workers) || pool.inexact) {
    const int64_t count = options.number("numprocs", 1, 0, kMaxWorkers);
    options.names["numprocs"] = workers = std::to_string(count);
    count_processes(options, count, first);
    pool = translate(options, workers, fastcgi, inherited);
  }
  program.autostarts = pool.autostarts && workers != "0";
  if (pool.inexact && fastcgi) pool.service.note("%(process_num) is now the slot: from 0, and unpadded");
  if (!pool.inexact || fastcgi) {
    program.services.push_back(std::move(pool.service));
    return program;
  }
  for (const int64_t number : std::exchange(options.process_numbers, {})) {
    options.process_numbers = {number};
    Service& service = program.services.emplace_back(translate(options, "1", fastcgi, inherited).service);
    service.name = fmt::format("{}-{}", name, number);
    if (number != first) service.notes.clear();
  }
  program.services.front().note(
      "each process is a service of its own, as ${KUME_WORKER} counts from 0 and is not padded");
  return program;
}

}  // namespace kume::importer
