#include <csignal>

#include "common/environment.h"
#include "config/cron.h"
#include "config/dotenv.h"
#include "config/globs.h"
#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"

namespace kume::config {
namespace {

using namespace std::chrono_literals;
using namespace types;

Type<int> workers() {
  const Type<int> number = integer(0, kMaxWorkers);
  return {any_of(number.shape.title + ", or `auto`", {number.shape, {"", R"({"const":"auto"})"}}),
          [number](const Node& node, Reader& reader, int& count) -> Result<> {
            const std::string word = KUME_TRY(reader.word(node));
            if (lower(word) == "auto") {
              count = std::min(reader.host.cpus, kMaxWorkers);
            } else if (const Result<> read = number.read(node, reader, count); !read) {
              return error("{}; or write auto, for one on each CPU", read.error().message);
            }
            return {};
          }};
}

Type<Batch> batch() {
  const Shape share{"", R"json({"type":"string","pattern":"^([0-9]+ ?%|all)$"})json"};
  return {any_of("number, percentage or `all`", {integer(1, kMaxWorkers).shape, share}),
          [](const Node& node, Reader& reader, Batch& value) -> Result<> {
            const std::string word = lower(KUME_TRY(reader.word(node)));
            const std::string text = word == "all" ? "100%" : word;
            const bool percent = text.ends_with('%');
            const uint64_t amount =
                whole_number(trim(std::string_view(text).substr(0, text.size() - percent))).value_or(0);
            if (amount < 1 || amount > (percent ? 100 : kMaxWorkers))
              return expected(
                  fmt::format("a number of slots from 1 to {}, a share from 1% to 100%, or all", kMaxWorkers),
                  node);
            value = {static_cast<int>(amount), percent};
            return {};
          }};
}

EnvFiles read_all(const std::vector<std::string>& paths, Reader& reader) {
  EnvFiles files;
  for (const std::string& path : paths) {
    const Result<Source> source = path.empty() ? Source{} : read_env_source(path);
    files.outcomes.push_back(source ? Result<>() : source.error());
    if (source)
      parse_dotenv(*source, reader.host.environment, files.values, reader.problems, &reader.warnings);
  }
  return files;
}

// Reading it also makes the files' variables known to the keys that are declared after it.
Type<std::vector<std::string>> env_files() {
  const Type<std::vector<std::string>> listed = list(path());
  return {listed.shape,
          [listed](const Node& node, Reader& reader, std::vector<std::string>& paths) -> Result<> {
            KUME_TRY(listed.read(node, reader, paths));
            const auto [known, fresh] = reader.env_files.try_emplace(paths);
            if (fresh) known->second = read_all(paths, reader);
            reader.files = &known->second.values;
            const std::vector<const Node*> items = node.one_or_many();
            for (size_t i = 0; i < items.size(); ++i)
              reader.check(items[i]->place, known->second.outcomes[i]);
            return {};
          }};
}

// YAML has several ways to write `null`, and an editor takes each for a null, not for a string.
Type<Input> input() {
  const Type<Input> named = choice<Input>({"null", "open"});
  return {any_of(named.shape.title, {named.shape, {"", R"({"type":"null"})"}}),
          [named](const Node& node, Reader& reader, Input& value) -> Result<> {
            value = Input::null;
            if (node.kind == Node::Kind::empty || (node.plain && node.text == "~")) return {};
            return named.read(node, reader, value);
          }};
}

Result<> check_env_name(std::string_view name) {
  if (name.empty() || name.find_first_of("= \t\n") != std::string_view::npos) {
    return error("a variable's name cannot be empty, or hold = or a blank; write \"NAME: value\"");
  }
  return {};
}

Type<std::optional<std::vector<std::string>>> inherit_env() {
  const Type<bool> all = boolean();
  const Type<std::vector<std::string>> some = list(text("name"));
  return {any_of("boolean, or a list of names",
                 {all.shape, {"", R"({"type":"array","items":{"type":"string"}})"}}),
          [all, some](const Node& node, Reader& reader, auto& names) -> Result<> {
            if (node.kind == Node::Kind::list) return some.read(node, reader, names.emplace());
            bool everything = true;
            if (!all.read(node, reader, everything))
              return expected("true, false or a list, as in [PATH]", node);
            names.emplace(everything ? 1 : 0, "*");
            return {};
          }};
}

Type<std::vector<std::string>> watched_globs() {
  const Type<bool> all = boolean();
  const Type<std::vector<std::string>> some = list(text("glob"));
  return {any_of("boolean, or globs", {all.shape, some.shape}),
          [all, some](const Node& node, Reader& reader, std::vector<std::string>& globs) -> Result<> {
            if (bool everything = false;
                node.kind != Node::Kind::list && all.read(node, reader, everything)) {
              globs.assign(everything ? 1 : 0, ".");
              return {};
            }
            KUME_TRY(some.read(node, reader, globs));
            for (const std::string& glob : globs) KUME_TRY(check_glob(glob));
            return {};
          }};
}

Type<std::string> schedule() {
  return {{"cron expression", R"({"type":"string"})"},
          [](const Node& node, Reader& reader, std::string& expression) -> Result<> {
            expression = KUME_TRY(reader.word(node));
            KUME_TRY(next_run(expression, WallClock::now()));
            return {};
          }};
}

Type<int> stop_signal() {
  const Type<int> any = types::signal();
  return {any.shape, [any](const Node& node, Reader& reader, int& number) -> Result<> {
            KUME_TRY(any.read(node, reader, number));
            if (number == SIGSTOP)
              return error("STOP freezes a process and does not end it; use TERM or KILL");
            return {};
          }};
}

std::vector<Key<ServiceDraft>> declarations() {
  const Default file_directory = described("the directory of the file that names the service");
  return {
      {"env_file", &Process::env_files, env_files(), kNone,
       "Files of `NAME=value` lines, read again at each `restart`. The later wins."},
      {"env", &Process::env, templates_by_name("names and values", check_env_name), kNone,
       "Variables for the workers. They win over every other source."},
      {"inherit_env", &Process::inherit_env, inherit_env(),
       described("`true`, but only `PATH`, the locale and `TZ` for another `user`, unless Kume is PID 1"),
       "Which of the supervisor's own variables the workers get. A name may be a glob, such as `LC_*`."},
      {"command", &Process::command, command(), kRequired,
       "The program and its arguments. A list's items are never split."},
      {"shell", &Process::command, shell(), "false",
       "Run `command` with `/bin/sh -c`, which then expands it."},
      {"workers", &Policy::workers, workers(), "1",
       "How many copies run. `auto` is the number of CPUs that we may use, cgroup quota included."},
      {"listen", &Process::listen, list(listen_type()), kNone,
       "Sockets that the supervisor binds and all workers share."},
      {"pass", &Process::pass, choice<Pass>({"auto", "activation", "stdin", "preload", "proxy"}), "auto",
       "How workers get their clients. `auto`: by the preloaded library or by activation, but by the "
       "[proxy](proxy.md) for a Go or static program. `activation` alone "
       "is for programs that drain themselves, and `preload` alone for those that activation misleads. "
       "`stdin` is FastCGI style, and needs exactly one listener. With `proxy`, each worker binds its own "
       "`$PORT`."},
      {"dir", &Process::dir, verbatim("path"), file_directory, "The working directory."},
      {"user", &Process::user, text("name or number"), described("the supervisor's"),
       "Run as this user, with its groups, `HOME`, `USER` and `LOGNAME`."},
      {"group", &Process::group, text("name or number"), described("the user's"),
       "Run with this primary group."},
      {"umask", &Process::umask, optional(permissions()), described("the supervisor's"),
       "The file creation mask, such as `027`."},
      {"nice", &Process::nice, optional(integer(-20, 19)), described("the supervisor's"),
       "The scheduling priority; a higher number yields to others."},
      {"limits", &Process::limits, limits_type(), described("the supervisor's"), "Resource limits."},
      {"resources", &Process::resources, resources_type(), kNone,
       "Hard limits on each worker's whole process tree; see [Limits](limits.md)."},
      {"sandbox", &Process::sandbox, sandbox_type(), described("`false`"),
       "Keep it from gaining privileges, and from writing outside its paths; see "
       "[Limits](limits.md#the-sandbox)."},
      {"stdin", &Process::input, input(), described("`null`, but `open` with `tty`"),
       "What the worker reads from: `/dev/null`, or a pipe that stays open and silent, for programs that "
       "end when their input does. With `tty`, that is the terminal, on which `attach` can type."},
      {"tty", &Process::tty, boolean(), "false",
       "Make the worker's output a terminal, so that programs flush each line and use colour."},
      {"autostart", &Policy::autostart, boolean(), "true", "Start with the supervisor, not only on `start`."},
      {"restart", &Policy::restart, choice<Restart>({"always", "on-failure", "never"}),
       described("`always`, but `never` for a oneshot or an essential service"),
       "When a worker that has ended is replaced."},
      {"success_codes", &Policy::success_codes, list(integer(0, 255)), "0",
       "The exit statuses that are no failure."},
      {"restart_delay", &Policy::restart_delay, duration(), "0", "The least wait before any restart."},
      {"backoff", &Policy::backoff, backoff_keys().type(), kNone, "The waits between repeated failures."},
      {"ready", ready_type(), "auto",
       "When a worker counts as ready. `auto`: when it first accepts a connection, if it has a listener and "
       "the preloaded library; otherwise on `READY=1` or after `min_uptime`. `notify`: on `READY=1` only. "
       "`node-ipc`: on `process.send('ready')`. A probe: when it first passes."},
      {"min_uptime", &Policy::min_uptime, duration(), "1s",
       "A rollout fails if its canary dies this soon after it is ready."},
      {"start_timeout", &Policy::start_timeout, duration(1ms), "60s",
       "A worker that is not ready by then has failed. It does not apply to a oneshot."},
      {"overlap", &Policy::overlap, boolean(),
       described("`true` with an `http://` listener, or with `listen` and several workers"),
       "Start a new worker before stopping the old one."},
      {"batch", &Policy::batch, batch(), "25%",
       "How many slots a rollout replaces at a time after its canary."},
      {"probation", &Policy::probation, duration(), "30s",
       "How long after a rollout the new release is still [rolled back](deploys.md#the-verdict) if it "
       "fails."},
      {"drain_timeout", &Policy::drain_timeout, duration(), "30s",
       "How long a preloaded worker that accepts no more may finish its connections before it is signalled. "
       "`0` is for a program that drains itself on `stop_signal`."},
      {"drain_grace", &Policy::drain_grace, duration(), "1s",
       "How long after its last answer a draining worker is left alone, for work that follows the answer."},
      {"stop_signal", &Policy::stop_signal, stop_signal(), "TERM", "The signal that asks a worker to stop."},
      {"stop_scope", &Policy::stop_scope, choice<StopScope>({"main", "tree", "commands"}),
       described("`main`, but `commands` under `shell`"),
       "Who gets the signal: the main process; all its descendants too; or a shell and the commands that it "
       "runs, but not their children. Those left when their parent ends get it then."},
      {"stop_timeout", &Policy::stop_timeout, duration(), "30s",
       "After this long, whatever is left of the worker gets SIGKILL."},
      {"health", &Policy::health, optional(health_type()), kNone,
       "Replace a worker that keeps failing this probe."},
      {"watchdog", &Process::watchdog, optional(duration(10ms)), kNone,
       "Replace a worker that sends no `WATCHDOG=1` for this long."},
      {"max_memory", &Policy::max_memory, optional(size(1'000'000)), kNone,
       "Replace a worker whose process tree outgrows this."},
      {"watch", &Policy::watch, watched_globs(), kNone,
       "Restart when one of these files changes; see [Developing](developing.md). `true` is all of `dir`."},
      {"type", &Policy::oneshot, choice<bool>({"service", "oneshot"}),
       described("`service`, but `oneshot` with `schedule`"), "A `oneshot` runs to completion."},
      {"timeout", &Policy::timeout, optional(duration(1ms)), kNone,
       "A oneshot that runs longer is stopped, and has failed."},
      {"schedule", &Policy::schedule, schedule(), kNone,
       "Run at these times, and not at start-up. A run that is still going is not doubled."},
      {"depends_on", &Policy::depends_on, list(text("name")), kNone,
       "Start after these services are ready (a oneshot: has succeeded), and stop before them."},
      {"after", &Policy::after, list(text("name")), kNone,
       "Start once these services have got ready or failed, and stop before them. It orders, and needs "
       "none."},
      {"essential", &Policy::essential, boolean(), "false",
       "When it ends for good, stop the rest and exit with its status."},
      {"logs", &ServiceDraft::logs, log_keys().type(), described("the top-level settings"),
       "Log settings for this service alone."},
  };
}

}  // namespace

const Table<Backoff>& backoff_keys() {
  static const Table<Backoff> table(
      "backoff", "Backoff keys",
      {
          {"min", &Backoff::min, duration(1ms), "100ms",
           "A slot's first failure is replaced at once. The second waits this long, and each later one twice "
           "as long, with jitter."},
          {"max", &Backoff::max, duration(1ms), "30s", "The longest wait."},
          {"reset", &Backoff::reset, duration(), "10s", "A worker that lives this long clears the count."},
          {"max_restarts", &Backoff::max_restarts, optional(integer(0, 1'000'000)), described("no limit"),
           "Give up after this many restarts in a row."},
      });
  return table;
}

const Table<ServiceDraft>& service_keys() {
  static const Table<ServiceDraft> table("service", "Service keys", declarations(), true);
  return table;
}

}  // namespace kume::config
