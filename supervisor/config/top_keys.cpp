#include "config/keys.h"
#include "config/rules.h"
#include "config/types.h"

namespace kume::config {
namespace {

using namespace std::chrono_literals;
using namespace types;

const Table<Status>& tls_keys() {
  static const Table<Status> table(
      "tls", "TLS keys",
      {
          {"cert", &Status::tls_cert, path(), kRequired, "The certificate and its chain, as PEM."},
          {"key", &Status::tls_key, path(), kRequired, "The private key, as PEM."},
      });
  return table;
}

const Table<Status>& status_keys() {
  static const Table<Status> table(
      "status", "Status keys",
      {
          {"listen", &Status::listen, optional(address()), described("off"),
           "Where the dashboard, `/durum` and `/metrics` are served. Any address but loopback needs `tls`."},
          {"token_file", &Status::token_file, path(), described("one that the supervisor makes"),
           "The file that holds the access token."},
          {"tls", tls_keys().type(), kNone, "Serve HTTPS."},
      });
  return table;
}

const Table<ConfigDraft>& control_keys() {
  static const Table<ConfigDraft> table(
      "control", "Control keys",
      {
          {"group", &Config::control_group, text("name or number"), described("nobody else"),
           "Members of this group may give commands too, and so act as the supervisor's user."},
      });
  return table;
}

Type<std::string> event() {
  return name_among({"crash", "crash_loop", "gave_up", "unhealthy", "cut", "killed", "rollout_done",
                     "rollout_failed", "rollback"});
}

Type<Hook> hook() {
  static const Table<Hook> table(
      "hook", "Hook keys",
      {
          {"on", &Hook::on, list(event()), kRequired,
           "The events that run it. `crash_loop` is five failures in a row."},
          {"command", &Hook::command, command(), kRequired, "What to run. The event is JSON on its stdin."},
          {"shell", &Hook::command, shell(), "false", "Run `command` with `/bin/sh -c`."},
          {"dir", &Hook::dir, path(), described("the file's directory"), "Its working directory."},
          {"timeout", &Hook::timeout, duration(1ms), "30s", "It is killed after this long."},
      });
  return {table.shape(), [](const Node& node, Reader& reader, Hook& value) -> Result<> {
            table.apply_defaults(reader, value);
            value.dir = source_directory(node);
            KUME_TRY(table.read(node, reader, value));
            check_hook(node, value, reader);
            return {};
          }};
}

// Keeps the node, to be read once the rest of the file is known.
Type<const Node*> later(Shape shape) {
  return {std::move(shape), [](const Node& node, Reader&, const Node*& kept) -> Result<> {
            kept = &node;
            return {};
          }};
}

Key<ConfigDraft> services_key() {
  return {"services", &ConfigDraft::service_map,
          later(map_of("names, each with " + service_keys().shape().title, service_keys().shape())), kNone,
          "What to run. There must be at least one service, here or in an included file."};
}

}  // namespace

const Table<Logs>& log_keys() {
  static const Table<Logs> table(
      "logs", "Log keys",
      {
          {"dir", &Logs::dir, path(), described("`logs` in `state_dir`"), "Where the log files go."},
          {"files", &Logs::files, boolean(), described("`true`, but `false` as PID 1"), "Write log files."},
          {"console", &Logs::console, boolean(), "true", "Copy the output to the supervisor's own."},
          {"format", &Logs::format, choice<LogFormat>({"text", "json", "raw"}), "text",
           "Lines with time, worker, pid and stream, as text or JSON; or the output alone."},
          {"max_size", &Logs::max_size, size(1000), "50MB", "A file is rotated at this size."},
          {"keep", &Logs::keep, integer(0, 10000), "10", "How many rotated files are kept."},
      });
  return table;
}

const Table<ConfigDraft>& top_keys() {
  static const Table<ConfigDraft> table(
      "file", "Top-level keys",
      {
          services_key(),
          {"include", &ConfigDraft::include, later(one_or_list_of({"glob", R"({"type":"string"})"})), kNone,
           "Files that add services. They hold only `services` and `x-*` keys."},
          {"state_dir", &Config::state_dir, path(),
           described("systemd's state directory, else one for this file under `$XDG_STATE_HOME`"),
           "Where logs and the services' own data go."},
          {"status", &Config::status, status_keys().type(), kNone, "The status server."},
          {"control", control_keys().type(), kNone, "Who may give commands."},
          {"logs", &Config::logs, log_keys().type(), kNone, "What becomes of the workers' output."},
          {"hooks", &Config::hooks, list(hook()), kNone, "Commands that run on events."},
          {"notify", &Config::notify, list(notify_type()), kNone, "Where [alerts](alerts.md) go."},
      },
      true);
  return table;
}

const Table<ConfigDraft>& included_keys() {
  static const Table<ConfigDraft> table("included", "Included file", {services_key()}, true);
  return table;
}

}  // namespace kume::config
