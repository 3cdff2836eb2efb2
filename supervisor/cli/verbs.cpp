#include "cli/verbs.h"

#include "cli/actions.h"
#include "config/text.h"

namespace kume::cli {
namespace {

using A = Arguments;

constexpr Option kCommon[] = {
    {"config", 'c', "FILE", &A::config_option,
     "The configuration, or a Procfile; else $KUME_CONFIG, ./kume.yaml or /etc/kume/kume.yaml"},
    {"help", 'h', "", &A::help, "Show the help"},
    {"version", 'V', "", &A::version, "Show the version"},
};

constexpr Option kDetach{"detach", 'd', "", &A::detach,
                         "Go to the background once start-up has ended; exit with 1 if a service failed"};
constexpr Option kAll{"all", 'a', "", &A::all, "Every service"};
constexpr Option kWorker{"worker", 'w', "SLOT", &A::worker, "Only the worker in this slot"};
constexpr Option kLink{"link", 0, "FILE", &A::link, "The release symlink, if there are several"};
constexpr Option kJsonOutcome{"json", 0, "", &A::json, "Print the outcome as JSON"};
constexpr Option kFollow{"follow", 'f', "", &A::follow,
                         "Go on showing new lines, across rotations and restarts"};
constexpr Option kLines{"lines", 'n', "N", &A::lines,
                        "Only the last N, or all; the default is all, but 10 with -f alone"};
constexpr Option kSince{"since", 0, "WHEN", &A::since,
                        "From this time on: 10m, 09:55, 2027-01-02 09:55, or RFC 3339"};
constexpr Option kUntil{"until", 0, "WHEN", &A::until, "Up to this time, written as for --since"};
constexpr Option kJsonLines{"json", 0, "", &A::json, "One JSON object a line"};
constexpr Option kEnv{"env", 0, "NAME", &A::env, "For a PM2 file: apply env_NAME, as PM2's --env does"};
constexpr Option kDir{"dir", 0, "DIR", &A::dir,
                      "Read the files in this directory, whatever the configuration says"};

// clang-format off
std::vector<Verb> declare() {
  return {
    {"", "", supervise, "Run the services of a configuration, in the foreground",
     "Kume keeps programs running, and replaces them without losing a request. A command finds its supervisor "
     "from the configuration's path or, with none, from the services that it names. A SERVICE may be a glob, such as 'web-*'.",
     {kDetach},
     {{"-c kume.yaml", "Run the services in kume.yaml"},
      {"run -n 4 --listen http://127.0.0.1:8000 -- node app.js", "Run four copies of an app, with no file"},
      {"deploy releases/42", "Deploy new code"},
      {"logs web -f", "Watch its output"}}},
    {"run", "CMD...", run_one_command, "Run one command as a service, with no file",
     "The command runs in the current directory, with its arguments as given. This prints how to address it in "
     "other commands. After a crash of the supervisor, the same line in the same directory adopts the workers.",
     {{"workers", 'n', "N", &A::workers, "How many copies, or auto for one a CPU; the default is 1"},
      {"listen", 'l', "ADDR", &A::listen, "A socket that the copies share; may be given more than once"},
      {"name", 0, "NAME", &A::name, "The service's name; the default is the program's"},
      {"overlap", 0, "yes|no", &A::overlap, "Whether restart starts a new copy before it stops the old one"},
      {"stdin", 0, "null|open", &A::input, "With open, the input is a silent pipe; the default is /dev/null"},
      {"tty", 0, "", &A::tty, "Make the output a terminal, so that the program flushes each line"},
      {"watch", 0, "[GLOB]", &A::watch, "Restart when a file here changes, or one of these; a GLOB needs -- before CMD"},
      {"status", 0, "ADDR", &A::status, "Serve the dashboard and metrics at this loopback address"},
      kDetach},
     {{"run -n 4 --listen http://127.0.0.1:8000 -- node app.js", "Four copies of an app that listens on 8000"}}},
    {"check", "", check, "Report every error in the configuration",
     "Each error has its file, line and column. Nothing is started. A program, directory, user or group that this "
     "machine lacks is a warning, so that a file can be checked away from where it runs. Shell syntax that no shell "
     "will see, such as $PORT or ~/data, is a warning too, even with --strict.",
     {{"strict", 0, "", &A::strict, "Take what this machine lacks for an error"}},
     {{"check", "Check a file anywhere, such as in CI"},
      {"-c /etc/kume/kume.yaml check --strict", "Check that it can start on this machine"}}},
    {"status", "[SERVICE...]", status, "Show the services and workers, and why any is in trouble",
     "The exit status is 1 if one of the services shown is not as configured. CPU is averaged since the previous "
     "look at the worker, or since its start.",
     {{"json", 0, "", &A::json, "Print the /durum document"},
      {"names", 0, "", &A::names, "Print only the services' names"}},
     {{"status", "Everything"}, {"status 'web-*' --json", "Some services, for a script"}}},
    {"ls", "[GLOB...]", list, "List every service on this machine that you may see",
     "That is those of your own supervisors, and of those whose control.group you are in. Root sees them all.",
     {{"json", 0, "", &A::json, "Print a JSON array"},
      {"names", 0, "", &A::names, "Print only the services' names"}},
     {{"ls", "Everything"}, {"ls 'web*' --json", "Some services, for a script"}}},
    {"describe", "SERVICE", describe, "Show a service's release, command, user, limits and environment",
     "The values of env files are masked, as is whatever else looks like a secret.",
     {{"secrets", 0, "", &A::secrets, "Mask nothing"}, {"json", 0, "", &A::json, "Print a JSON object"}},
     {{"describe web", "See what its workers are given"}}},
    {"exec", "SERVICE CMD...", exec, "Run a command as a service's user, in its directory and environment",
     "It has the service's limits too, and your input, output and terminal. The exit status is the command's. "
     "This is for the supervisor's user and root.",
     {}, {{"exec web -- ./manage.py shell", "Open a shell in the running release"}}},
    {"top", "", top, "Watch and steer the cluster in the terminal",
     "Arrows or j and k choose a service. l shows its log, r restarts it, + and - scale it, s stops or starts it, "
     "and q quits.",
     {}, {{"top", "Open the live view"}}},
    {"start", "[SERVICE...]", start, "Start services that are stopped or have failed",
     "This waits until they are ready, or a oneshot has ended.",
     {kAll}, {{"start web", "Start one service"}}},
    {"stop", "[SERVICE...]", stop, "Stop services",
     "They stay stopped until start, a shutdown, or a change to their autostart key.",
     {kAll, kWorker}, {{"stop 'queue-*'", "Stop several"}}},
    {"restart", "[SERVICE...]", restart, "Replace the workers, behind a canary",
     "Env files and symlinks are read anew. Where workers overlap there is no gap, and a release that fails is "
     "rolled back. Several services go in dependency order, up to the first failure. Interrupting this command "
     "does not stop the rollout.",
     {{"all", 'a', "", &A::all, "Every service but the stopped; scheduled ones move without being run"},
      {"parallel", 'p', "", &A::parallel, "Services that don't depend on each other go side by side"},
      {"worker", 'w', "SLOT", &A::worker, "Only the worker in this slot, which keeps its release"}},
     {{"restart web", "Deploy one service"}, {"restart migrate web", "Deploy only if the migration succeeds"}}},
    {"deploy", "DIR", deploy, "Move the release symlink and its services to DIR, all or none",
     "Their oneshots run first. Then the services roll out, and scheduled jobs move without being run. This returns "
     "after the probation. If the release fails at any point, the symlink and every service go back.",
     {{"dry-run", 0, "", &A::dry_run, "Only show the plan"},
      {"keep", 0, "N", &A::keep, "Afterwards, delete the releases that were deployed before the last N"},
      kLink, kJsonOutcome},
     {{"deploy releases/42", "Deploy, for services with dir: current"},
      {"deploy releases/42 --keep 5 --json", "The same from CI, deleting old releases"}}},
    {"rollback", "[SERVICE...]", rollback, "Go back to the previous release that passed, at once",
     "It interrupts a rollout, and runs no oneshot. The services behind one release symlink go back together.",
     {kLink, kJsonOutcome}, {{"rollback", "Undo the last deploy"}}},
    {"history", "[SERVICE...]", show_history, "Show who deployed which release when, and the outcome", "",
     {{"lines", 'n', "N", &A::lines, "Only the last N"}, kJsonLines},
     {{"history web -n 5", "The last five changes to one service"}}},
    {"delete", "SERVICE", delete_service, "End for good what `run` started",
     "This shuts its supervisor down, and undoes `startup`. A file's service is removed from the file instead.",
     {}, {{"delete api", "Stop it and forget it"}}},
    {"reload", "", reload, "Read the configuration again, and apply what has changed",
     "All of the changes are applied, or none. SIGHUP does the same.",
     {{"dry-run", 0, "", &A::dry_run, "Only say what would change"},
      {"prune", 0, "", &A::prune, "Allow services that are no longer in the file to be removed"}},
     {{"reload --dry-run", "See the effect of an edit"}, {"reload --prune", "Apply it, removals included"}}},
    {"scale", "SERVICE N", scale, "Change the number of workers",
     "This lasts until a shutdown, or a change to the service's workers key.",
     {}, {{"scale web 8", "Run eight workers"}}},
    {"signal", "SERVICE SIG", signal, "Send a signal to a service's workers",
     "SIG is a name or a number: HUP, sigusr1 or 9.",
     {kWorker},
     {{"signal web USR1", "Signal every worker"}, {"signal web KILL --worker 2", "Kill one, to see it replaced"}}},
    {"logs", "[SERVICE...]", show_logs, "Show the workers' output",
     "This reads across rotated files, with or without a supervisor. Colours show on a terminal, and other "
     "control characters are spelled out.",
     {kFollow, kLines, kSince, kUntil,
      {"stream", 0, "out|err", &A::stream, "Only standard output, or only standard error"},
      {"raw", 0, "", &A::raw, "The program's own bytes, with no prefix and nothing escaped"},
      {"grep", 'g', "REGEX", &A::grep, "Only lines that match this POSIX extended regular expression"},
      {"worker", 'w', "SLOT", &A::worker, "Only the worker with this slot, or this pid"},
      kJsonLines, kDir},
     {{"logs web -f", "Follow one service"}, {"logs --since 1h --grep 'error|timeout'", "Search the last hour"}}},
    {"events", "[SERVICE...]", show_events, "Show starts, exits and rollouts, with their reasons", "",
     {kFollow, kLines, kSince, kUntil, kJsonLines, kDir},
     {{"events web --since 03:00", "What happened in the night"}}},
    {"attach", "SERVICE", attach, "Connect this terminal to a worker's, for a debugger's prompt",
     "The service needs `tty: true`. Ctrl-] detaches, and every other key goes to the worker, Ctrl-C included. "
     "When the worker is replaced, this follows the new one.",
     {{"worker", 'w', "SLOT", &A::worker, "The worker in this slot, if there are several"}},
     {{"attach web", "Type at the prompt of a breakpoint"}}},
    {"drill", "SERVICE", run_drill, "Kill and restart workers under load, and report what was lost",
     "This kills one worker, then all of them, then restarts the service. It exits with 1 if a promise was broken.",
     {{"path", 0, "PATH", &A::path, "What to ask the service for; the default is /"},
      {"yes", 'y', "", &A::yes, "Do not ask before killing"},
      {"json", 0, "", &A::json, "Print the report as JSON"}},
     {{"drill web --path /health", "Drill a service through its health page"}}},
    {"dashboard", "", dashboard, "Print a link that signs in to the web page",
     "The link holds the token, which allows every command. It needs status.listen.",
     {}, {{"dashboard | xargs xdg-open", "Open it in a browser"}}},
    {"test-alert", "", test_alert, "Send a test alert to everything in notify",
     "Each is tried once, by the running monitor, and the exit status is 1 if any has failed.",
     {}, {{"test-alert", "See that alerts arrive"}}},
    {"upgrade", "", upgrade, "Make the supervisor become the newly installed binary",
     "Its pid, the workers and the sockets stay.",
     {}, {{"upgrade", "After installing a new version"}}},
    {"shutdown", "", shutdown, "Stop every service in order, then the supervisor",
     "This returns when the supervisor has ended. It also stops workers whose supervisor has died.",
     {{"kill", 0, "", &A::kill, "Send SIGKILL to the workers at once"}},
     {{"shutdown", "Let the workers finish, and end"}}},
    {"startup", "[NAME]", startup, "Bring the cluster back after each reboot",
     "This installs and enables a systemd unit: a system unit for root, or else a user unit. NAME is any of the "
     "cluster's services. What is running is left as it is.",
     {{"undo", 0, "", &A::undo, "Disable and remove the unit"},
      {"if-idle", 0, "", &A::if_idle, "For the unit itself: only exit with 1 if a supervisor is running"},
      {"restore", 0, "FILE", &A::restore, "For the unit itself: put back the file that `run` made"}},
     {{"startup", "For ./kume.yaml"}, {"startup api", "For what `run --name api` started"}}},
    {"init", "", init, "Write a kume.yaml for the project in this directory",
     "It knows package.json, manage.py, Gemfile, go.mod, a Procfile, and supervisord and PM2 files. A JavaScript "
     "file of PM2's is run by node. Nothing is overwritten.",
     {kEnv}, {{"init", "Start from a tested recipe"}}},
    {"import", "FILE", import_file, "Print the kume.yaml for a supervisord, Procfile, PM2 or systemd file",
     "Whatever has no equivalent is named on stderr and in a comment. A JavaScript file is run by node.",
     {kEnv}, {{"import ecosystem.config.js > kume.yaml", "Move in from PM2"}}},
    {"schema", "", schema, "Print the configuration's JSON Schema", "",
     {{"markdown", 0, "", &A::markdown, "Print a reference of the keys instead"}},
     {{"schema > kume.schema.json", "For an editor's completion and checks"}}},
    {"completions", "bash|zsh|fish", completions, "Print a shell's completion script", "",
     {}, {{"completions fish | source", "Turn completion on in this fish"}}},
    {"manual", "", manual, "Print the manual page, in roff", "",
     {}, {{"manual | man -l -", "Read it"}}},
    {"help", "[COMMAND]", help, "Show a command's options and examples", "",
     {}, {{"help restart", "The same as restart --help"}}},
  };
}
// clang-format on

}  // namespace

std::vector<std::string> Verb::services_in(const std::vector<std::string>& given) const {
  const std::vector<std::string_view> words = config::split(operands, ' ');
  std::vector<std::string> services;
  for (size_t i = 0; i < given.size() && !words.empty(); ++i) {
    if (words[std::min(i, words.size() - 1)].find("SERVICE") != std::string_view::npos)
      services.push_back(given[i]);
  }
  return services;
}

std::span<const Verb> verbs() {
  static const std::vector<Verb> all = declare();
  return all;
}

const Verb* find_verb(std::string_view name) {
  for (const Verb& verb : verbs().subspan(1)) {
    if (verb.name == name) return &verb;
  }
  return nullptr;
}

std::span<const Option> common_options() { return kCommon; }

}  // namespace kume::cli
