#include "cli/habits.h"

#include <unistd.h>

#include <algorithm>

#include "cli/by_name.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::cli {
namespace {

struct Habit {
  std::string_view commands;  // with spaces between them
  std::string_view meaning;
};

constexpr Habit kSynonyms[] = {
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

constexpr Habit kAdvice[] = {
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
};

template <size_t Size>
std::string_view look_up(const Habit (&habits)[Size], std::string_view command) {
  for (const auto& [commands, meaning] : habits) {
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

Result<> refuse_file(const Arguments& arguments, const std::string& operand) {
  const bool looks_like_file = operand.find_first_of("./") != std::string::npos || operand == "Procfile";
  if (!looks_like_file || ::access(operand.c_str(), F_OK) != 0) return {};
  const auto config = config_with(arguments, {operand});
  if (config && std::ranges::count(services_of(*config), operand) > 0) return {};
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

Result<> translate_operands(const Verb& verb, Arguments& arguments) {
  const std::vector<std::string> services = verb.services_in(arguments.operands);
  for (const std::string& service : services) KUME_TRY(refuse_group(service));
  if (verb.name == "start" && !services.empty()) KUME_TRY(refuse_file(arguments, services[0]));
  if (verb.name == "start" && services.empty() && !arguments.all && ::access("Procfile", F_OK) == 0)
    return error("start needs either a SERVICE or --all; `-c Procfile`, with no command, runs the Procfile");
  if (verb.name == "signal" && config::parse_signal(services[0]) &&
      !config::parse_signal(arguments.operands[1]))
    return error("the service comes first: `signal {} {}`", arguments.operands[1], services[0]);

  // A service that is really called `all` keeps its name.
  if (verb.operands != "[SERVICE...]" || services != std::vector<std::string>{"all"}) return {};
  const auto config = config_with(arguments, services);
  if (config ? std::ranges::count(services_of(*config), "all") > 0
             : config.error().kind != api::ClientError::Kind::no_supervisor) {
    return {};
  }
  arguments.operands.clear();
  arguments.all = true;
  return {};
}

}  // namespace kume::cli
