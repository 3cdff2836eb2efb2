#include "cli/other_tools.h"

#include <algorithm>

#include "cli/by_name.h"
#include "cli/clusters.h"
#include "common/file.h"
#include "config/spec.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::cli {
namespace {

struct ForeignCommand {
  std::string_view commands;  // with spaces between them
  std::string_view meaning;
};

constexpr ForeignCommand kSynonyms[] = {
    {"list l ps", "ls"},
    {"jlist prettylist", "ls --json"},
    {"avail", "status"},
    {"tail log", "logs"},
    {"echo", "logs --follow"},
    {"maintail", "events"},
    {"show info desc env", "describe"},
    {"monit", "top"},
    {"reread", "reload --dry-run"},
    {"del remove rm", "delete"},
    {"unstartup", "startup --undo"},
    {"ecosystem", "init"},
    {"version", "help --version"},
};

constexpr ForeignCommand kAdvice[] = {
    {"update",
     "`reload` applies the file's changes, as supervisorctl's update does; `upgrade` moves to a new Kume, as "
     "PM2's does"},
    {"add startOrReload startOrRestart startOrGracefulReload",
     "put the service in the file, then use `reload`"},
    {"gracefulReload", "`restart` replaces a service's workers without a gap"},
    {"save dump resurrect enable", "`startup` is all that it takes to bring a cluster back after a reboot"},
    {"disable",
     "`startup --undo` keeps a cluster from starting at boot; for one service, set `autostart: false`"},
    {"kill quit down", "`shutdown` stops every service and the supervisor; `stop` stops one service"},
    {"up", "with no command Kume runs the file's services, and with --detach in the background"},
    {"sendSignal", "use `signal SERVICE SIG`"},
    {"connect fg", "`attach` connects to a worker's terminal; `exec` runs a command as the service"},
    {"pid id ping", "`status` shows the supervisor's workers with their pids; add --json for a script"},
    {"flush clear reloadLogs", "Kume rotates its logs itself; `logs --since` leaves out the old lines"},
    {"--err --out", "use `--stream err` or `--stream out`"},
    {"--nostream", "`logs` ends by itself, unless you give it -f"},
    {"--update-env", "each `restart` reads the env files again, and `reload` takes up a changed `env`"},
    {"-i --instances", "`run -n N` starts several workers"},
};

template <size_t Size>
std::string_view look_up(const ForeignCommand (&table)[Size], std::string_view command) {
  for (const auto& [commands, meaning] : table) {
    if (std::ranges::count(config::split(commands, ' '), command) > 0) return meaning;
  }
  return "";
}

// A colon in a glob's brackets, as in [[:digit:]], is no group.
Result<> refuse_group(const std::string& operand) {
  const size_t colon = operand.find(':');
  if (colon == std::string::npos || operand.find('[') < colon) return {};
  return error(
      "{0}: Kume has no groups. For all the workers of the service {1}, write {1}; for several services, "
      "name each or use a glob, such as '{1}-*'",
      config::quote(operand), operand.substr(0, colon));
}

// One that several clusters have counts too.
bool is_service(const Arguments& arguments, const std::string& name) {
  const auto config = config_with(arguments, {name});
  return config ? std::ranges::count(services_of(*config), name) > 0
                : config.error().kind != api::ClientError::Kind::no_supervisor;
}

// A service that is really called `all` keeps its name.
bool means_all(const Arguments& arguments) {
  return arguments.operands == std::vector<std::string>{"all"} && !is_service(arguments, "all");
}

// `status` and the logs call a worker web.1, and supervisorctl calls it web:1.
Result<> refuse_worker(const Arguments& arguments, const std::string& operand) {
  const size_t mark = operand.find_last_of(".:");
  if (mark == std::string::npos || !config::to_integer(operand.substr(mark + 1)) ||
      is_service(arguments, operand) || !is_service(arguments, operand.substr(0, mark))) {
    return {};
  }
  return error("{} is a worker, not a service; write `{} --worker {}`", config::quote(operand),
               operand.substr(0, mark), operand.substr(mark + 1));
}

// supervisorctl has `tail -100 web stderr`.
Result<> translate_tail(Arguments& arguments) {
  std::vector<std::string>& operands = arguments.operands;
  if (!operands.empty() && operands[0].starts_with('-') && config::to_integer(operands[0]))
    return error("for the last lines, write `-n {}`", operands[0].substr(1));
  if (operands.size() == 2 && (operands[1] == "stdout" || operands[1] == "stderr") &&
      arguments.stream.empty() && !is_service(arguments, operands[1])) {
    arguments.stream = operands[1].substr(3);
    operands.pop_back();
  }
  return {};
}

Result<> refuse_file(const Arguments& arguments, const std::string& operand) {
  const bool looks_like_file = operand.find_first_of("./") != std::string::npos || operand == "Procfile";
  if (!looks_like_file || !path_exists(operand) || is_service(arguments, operand)) return {};
  return error(
      "start takes a service's name, and {} is a file. `run --detach -- CMD...` runs a program, `-c FILE` "
      "runs a kume.yaml or a Procfile, and `import FILE` translates a PM2 file",
      config::quote(operand));
}

}  // namespace

std::vector<std::string> synonym_of(std::string_view command) {
  const std::string_view ours = look_up(kSynonyms, command);
  if (ours.empty()) return {};
  const std::vector<std::string_view> words = config::split(ours, ' ');
  return {words.begin(), words.end()};
}

std::string_view advice_for(std::string_view command) { return look_up(kAdvice, command); }

Result<std::vector<Arguments>> for_each_run(const Verb& verb, const Arguments& arguments) {
  std::vector<Arguments> each;
  if (std::ranges::count(config::split("start stop restart delete", ' '), verb.name) == 0 ||
      arguments.names_config() || is_in_use(arguments.config()) || !means_all(arguments)) {
    return each;
  }
  for (const os::RuntimeDir& cluster : own_clusters()) {
    if (!os::runs_one_command(cluster)) {
      return error(
          "`all` is unclear here, as you also run {}. Name the services, or one cluster with -c; `ls` shows "
          "both",
          cluster.config.empty() ? cluster.path : cluster.config);
    }
    Arguments& one = each.emplace_back(arguments);
    one.config_option = cluster.config;
    one.operands = services_of(cluster.config);
    std::erase_if(one.operands, config::is_built_in);
    if (one.operands.empty()) each.pop_back();
  }
  return each;
}

Result<> translate_operands(const Verb& verb, Arguments& arguments) {
  if (verb.name == "logs" && arguments.dir.empty()) KUME_TRY(translate_tail(arguments));
  const std::vector<std::string> services = verb.services_in(arguments.operands);
  const bool takes_worker =
      arguments.dir.empty() && std::ranges::count(verb.options, "worker", &Option::name) > 0;
  for (const std::string& service : services) {
    if (takes_worker) KUME_TRY(refuse_worker(arguments, service));
    KUME_TRY(refuse_group(service));
  }
  if (verb.name == "start" && !services.empty()) KUME_TRY(refuse_file(arguments, services[0]));
  if (verb.name == "start" && services.empty() && !arguments.all && path_exists("Procfile"))
    return error("start needs either a SERVICE or --all; `-c Procfile`, with no command, runs the Procfile");
  if (verb.name == "signal" && config::parse_signal(services[0]) &&
      !config::parse_signal(arguments.operands[1]))
    return error("the service comes first: `signal {} {}`", arguments.operands[1], services[0]);

  if (verb.operands != "[SERVICE...]" || !means_all(arguments)) return {};
  arguments.operands.clear();
  arguments.all = true;
  return {};
}

}  // namespace kume::cli
