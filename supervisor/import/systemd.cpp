
#include <algorithm>

#include "common/file.h"
#include "config/dotenv.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"
#include "import/formats.h"
#include "import/systemd_limits.h"
#include "import/unit_file.h"

// One service unit, with the socket unit beside it.
namespace kume::importer {
namespace {

using namespace config;

// What a unit's command lines can refer to.
struct UnitVariables {
  Pairs own;  // from Environment=, without those that a file overrides
  Environment from_files;
};

Result<UnitVariables> set_environment(UnitFile& unit, Service& service) {
  UnitVariables variables;
  std::vector<std::string> files;
  for (const std::string& value : unit.all("EnvironmentFile")) {
    const bool optional = value.starts_with('-');
    const std::string path = value.substr(optional ? 1 : 0);
    const Result<Source> source = read_env_source(path);
    if (!source && optional && source.error().code == ENOENT) {
      service.note(fmt::format("{} is left out, as it does not exist and an env_file must", path));
      continue;
    }
    files.push_back(literal(path));
    Problems reported_later;
    if (source) parse_dotenv(*source, {}, variables.from_files, reported_later);
    if (!source)
      service.note(fmt::format("{} cannot be read; take what it sets out of env, which wins here", path));
    if (source && source->text.find("${") != std::string::npos)
      service.note(path +
                   " holds ${...}, which Kume expands; put a value in single quotes to keep it as typed");
  }
  for (const std::string& value : unit.all("Environment")) {
    const std::vector<std::string> assignments = KUME_TRY(unit_words(value));
    for (const std::string& assignment : assignments) {
      const size_t equals = assignment.find('=');
      const std::string name = assignment.substr(0, equals);
      if (equals == std::string::npos || !is_variable_name(name)) {
        service.note(
            fmt::format("{} in Environment is no assignment, so systemd ignores it too", quote(assignment)));
      } else if (!variables.from_files.contains(name)) {
        put(variables.own, name, assignment.substr(equals + 1));
      }
    }
  }
  Pairs templates = variables.own;
  for (auto& [name, value] : templates) value = literal(value);
  if (!files.empty()) service.set("env_file", list(files));
  if (!templates.empty()) service.set("env", block_map(templates));
  return variables;
}

const std::string* own_value(const UnitVariables& variables, std::string_view name) {
  const auto found = std::ranges::find(variables.own, name, &Pairs::value_type::first);
  return found == variables.own.end() ? nullptr : &found->second;
}

// A Kume command does not see `env`, so those values are written out. An unset variable is empty.
std::string word_template(std::string_view word, const UnitVariables& variables) {
  std::string text;
  while (!word.empty()) {
    const size_t close = word.starts_with("${") ? word.find('}') : std::string_view::npos;
    const std::string_view name = close == std::string_view::npos ? "" : word.substr(2, close - 2);
    if (is_variable_name(name)) {
      const std::string* own = own_value(variables, name);
      text += own != nullptr ? literal(*own) : fmt::format("${{{}:-}}", name);
      word.remove_prefix(close + 1);
    } else {
      text += literal(word.substr(0, 1));
      word.remove_prefix(word.starts_with("$$") ? 2 : 1);
    }
  }
  return text;
}

// The YAML of the command. `$NAME` as a whole word is split, which only the string form can do.
Result<std::string> command_of(const std::string& line, const UnitVariables& variables, Service& service) {
  const size_t start = std::min(line.find_first_not_of("-@:+!"), line.size());
  const std::string prefixes = line.substr(0, start);
  std::vector<std::string> given = KUME_TRY(unit_words(std::string_view(line).substr(start)));
  if (given.empty()) return error("{} names no program", quote(line));
  if (line.find(" ; ") != std::string::npos && std::ranges::count(given, ";") > 0)
    return error("{} holds several commands; put each on a line of its own", quote(line));
  if (prefixes.find('@') != std::string::npos && given.size() > 1) given.erase(given.begin() + 1);
  if (prefixes.find_first_not_of(':') != std::string::npos)
    service.note(fmt::format("the prefix {} of its command has no equivalent", quote(prefixes)));

  std::vector<std::string> words;
  std::vector<std::string> in_line;
  const auto add = [&](const std::string& word) {
    words.push_back(word);
    in_line.push_back("'" + replace_all(word, "'", "'\\''") + "'");
  };
  const bool expands = prefixes.find(':') == std::string::npos;
  for (const std::string& word : given) {
    const std::string name = expands && word.starts_with('$') ? word.substr(1) : "";
    if (!is_variable_name(name)) {
      add(expands ? word_template(word, variables) : literal(word));
    } else if (const std::string* own = own_value(variables, name)) {
      const std::vector<std::string> parts = KUME_TRY(unit_words(*own));
      for (const std::string& part : parts) add(literal(part));
    } else {
      in_line.push_back(fmt::format("${{{}:{}}}", name, variables.from_files.contains(name) ? "split" : "-"));
    }
  }
  return words.size() == in_line.size() ? command(words) : scalar(join(in_line, " "));
}

// A bare number is seconds. What cannot be translated is noted.
void set_duration(const std::string& key, const std::string& value, Service& service) {
  if (value.empty()) return;
  std::string text =
      std::isdigit(static_cast<unsigned char>(value.back())) != 0 ? value + "s" : replace_all(value, " ", "");
  for (const auto& [word, unit] : Pairs{{"seconds", "s"}, {"sec", "s"}, {"minutes", "m"}, {"min", "m"}})
    text = replace_all(text, word, unit);
  const Result<Duration> duration = parse_duration(text);
  if (duration && *duration > Duration::zero()) return service.set(key, scalar(text));
  if (key.ends_with("timeout") || !duration)
    service.note(
        fmt::format("{} keeps Kume's default, as {} is not a time that it takes", key, quote(value)));
}

void set_process(UnitFile& unit, Service& service) {
  std::string dir = unit.last("WorkingDirectory");
  dir.erase(0, dir.starts_with('-') ? 1 : 0);
  service.set("dir", dir == "~" ? scalar("${HOME}") : scalar(literal(dir.empty() ? "/" : dir)));
  for (const auto& [theirs, ours] :
       Pairs{{"User", "user"}, {"Group", "group"}, {"UMask", "umask"}, {"Nice", "nice"}}) {
    if (const std::string value = unit.last(theirs); !value.empty())
      service.set(ours, scalar(literal(value)));
  }
  if (const Result<bool> dynamic = parse_boolean(unit.last("DynamicUser")); dynamic && *dynamic) {
    // Without a user it would run as root.
    if (unit.last("User").empty()) service.set("user", "nobody");
    service.note("DynamicUser has no equivalent: make a user for this service, and name it in `user`");
  }
  Pairs limits;
  // systemd ignores any other spelling.
  for (const std::string name : {"AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "MSGQUEUE", "NICE",
                                 "NOFILE", "NPROC", "RTPRIO", "RTTIME", "SIGPENDING", "STACK"}) {
    if (const std::string value = unit.last("Limit" + name); !value.empty())
      limits.emplace_back(lower(name), literal(value));
  }
  if (!limits.empty()) service.set("limits", block_map(limits));
}

void set_policy(UnitFile& unit, const std::string& type, Service& service) {
  const std::string restart = unit.last("Restart");
  const bool never = restart.empty() || restart == "no";
  if (type == "oneshot") service.set("type", "oneshot");
  if (type.starts_with("notify")) service.set("ready", "notify");
  if (restart != "always") service.set("restart", never ? "never" : "on-failure");
  if (!never && restart != "always" && restart != "on-failure")
    service.note(fmt::format("Restart={} became the nearest, on-failure", restart));
  if (never && type != "oneshot")
    service.note("as under systemd, it is not restarted; remove `restart` to change that");
  const auto either = [&](const char* key, const std::string& otherwise) {
    const std::string value = unit.last(key);
    return value.empty() ? otherwise : value;
  };
  set_duration("restart_delay", unit.last("RestartSec"), service);
  set_duration("watchdog", unit.last("WatchdogSec"), service);
  set_duration(type == "oneshot" ? "timeout" : "start_timeout",
               either("TimeoutStartSec", unit.last("TimeoutSec")), service);
  set_duration("stop_timeout", either("TimeoutStopSec", either("TimeoutSec", "90")), service);
  if (const std::string signal = unit.last("KillSignal"); !signal.empty())
    service.set("stop_signal", scalar(literal(signal)));
  const std::string mode = either("KillMode", "control-group");
  if (mode == "control-group") service.set("stop_scope", "tree");
  if (mode == "process" || mode == "none")
    service.note("whatever KillMode says, a worker's descendants end with it");
  std::vector<std::string> codes{"0"};
  for (const std::string& value : unit.all("SuccessExitStatus")) {
    for (const std::string_view word : split(value, ' ')) {
      if (to_integer(word)) codes.emplace_back(word);
      if (!to_integer(word) && !word.empty())
        service.note(fmt::format("success_codes takes numbers, not {}", word));
    }
  }
  if (codes.size() > 1) service.set("success_codes", list(codes));
}

Result<> set_listeners(const std::string& path, Service& service) {
  if (!path_exists(path)) return {};
  const Source source = KUME_TRY(read_source(path));
  UnitFile socket = KUME_TRY(UnitFile::read(source));
  std::vector<std::string> addresses = socket.all("ListenStream");
  for (std::string& address : addresses) {
    if (to_integer(address)) address.insert(0, "[::]:");
    address = literal(address.insert(0, address.starts_with('/') ? "unix:" : ""));
  }
  if (!addresses.empty()) service.set("listen", list(addresses));
  if (!addresses.empty()) service.set("pass", "activation");
  for (const char* key : {"Description", "Documentation", "WantedBy", "PartOf"}) socket.all(key);
  if (!socket.unused().empty())
    service.note(fmt::format("left out of {}: {}", path, join(socket.unused(), ", ")));
  return {};
}

void note_the_rest(UnitFile& unit, const std::string& stem, Plan& plan) {
  for (const char* key : {"Description", "Documentation", "WantedBy", "SyslogIdentifier", "NotifyAccess"})
    unit.all(key);
  std::vector<std::string> others;
  for (const char* key : {"After", "Requires", "Wants"}) {
    for (const std::string& value : unit.all(key)) {
      for (const std::string_view name : split(value, ' ')) {
        if (name.ends_with(".service") && std::ranges::count(others, name) == 0) others.emplace_back(name);
      }
    }
  }
  if (!others.empty())
    plan.note(
        fmt::format("it follows {}: use depends_on if Kume runs that too, or else order Kume's own unit",
                    join(others, ", ")));
  if (path_exists(stem + ".timer"))
    plan.note(stem + ".timer is not translated: add `schedule`, or this runs once, at start-up");
  for (const std::string& specifier : unit.unknown_specifiers())
    plan.note(fmt::format("the specifier {} is kept as written; put its value in its place", specifier));
  if (!unit.unused().empty()) plan.note("no equivalent for " + join(unit.unused(), ", "));
}

Result<Plan> translate(UnitFile& unit, const std::string& path) {
  const std::string stem = path.ends_with(".service") ? path.substr(0, path.rfind('.')) : path;
  const std::string type = unit.last("Type");
  if (type == "forking")
    return error("Type=forking cannot be translated: make ExecStart stay in the foreground, and remove Type");
  Service common{stem.substr(stem.rfind('/') + 1), {{"command", ""}}};
  set_process(unit, common);
  set_resources(unit, common);
  set_sandbox(unit, common);
  const UnitVariables variables = KUME_TRY(set_environment(unit, common));
  std::vector<std::string> lines = unit.all("ExecStartPre");
  const std::vector<std::string> main = unit.all("ExecStart");
  if (main.empty()) return error("it has no ExecStart");
  lines.insert(lines.end(), main.begin(), main.end());

  // Each command but the last is a oneshot that the next depends on.
  Plan plan;
  std::string previous;
  for (size_t i = 0; i < lines.size(); ++i) {
    const bool is_last = i + 1 == lines.size();
    Service service{is_last ? common.name : fmt::format("{}-pre{}", common.name, i + 1), common.settings};
    if (is_last) service.notes = common.notes;
    service.set("command", KUME_TRY(command_of(lines[i], variables, service)));
    if (is_last) {
      set_policy(unit, type, service);
      KUME_TRY(set_listeners(stem + ".socket", service));
    } else {
      service.set("type", "oneshot");
      service.note(
          "this runs at start-up and when it is restarted by name, not before each restart of the service");
    }
    if (!previous.empty())
      service.set(lines[i - 1].starts_with('-') ? "after" : "depends_on", list({previous}));
    previous = plan.add(std::move(service));
  }
  note_the_rest(unit, stem, plan);
  return plan;
}

}  // namespace

Result<Plan> from_systemd(const Source& source) {
  UnitFile unit = KUME_TRY(UnitFile::read(source));
  Result<Plan> plan = translate(unit, source.path);
  return plan ? plan : Error{printable(fmt::format("{}: {}", source.path, plan.error().message))};
}

}  // namespace kume::importer
