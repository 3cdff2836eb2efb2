#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/address.h"
#include "common/clock.h"

// A validated configuration, with every default filled in and every path absolute. Strings marked
// "template" still hold their ${VAR} references, which expand for each worker (see invocation.h).
namespace kume::config {

using Environment = std::map<std::string, std::string>;

inline constexpr int kMaxWorkers = 4096;           // of one service
inline constexpr char kProxyService[] = "@proxy";  // built in; see proxy/service.h

inline bool is_built_in(std::string_view service) { return service.starts_with('@'); }

struct Command {
  std::vector<std::string> words;  // the list form; templates
  std::string line;                // the string form; a template, unless `shell`
  bool shell = false;
  bool operator==(const Command&) const = default;
};

struct Certificate {
  std::string cert;  // paths of PEM files
  std::string key;
  bool operator==(const Certificate&) const = default;
};

struct Listen {
  Address address;
  bool http = false;    // it is declared to speak HTTP
  bool opaque = false;  // `protocol: tcp`: its bytes are never changed, even if they are HTTP
  std::string name;     // in LISTEN_FDNAMES
  int backlog = 0;
  std::optional<unsigned> mode;  // of a Unix path
  std::string owner;             // of a Unix path: `user`, `user:group` or `:group`; empty for the service's
  // The rest is for the proxy.
  bool h2 = false;  // the worker speaks only HTTP/2, without TLS
  std::optional<Certificate> tls;
  std::vector<std::string> hosts;  // in lower case; one may start with `*.`
  bool sticky = false;
  bool redirect = false;  // to the service's first listener with TLS
  std::optional<Address> acme_challenge;
  bool operator==(const Listen&) const = default;
};

enum class Input { null, open };

enum class Pass { automatic, activation, standard_input, preload, proxy };

struct Probe {
  enum class Kind { http, tcp, exec };
  Kind kind = Kind::http;
  std::string target;  // template. http: a path (on the service's first listener) or a URL; tcp: an address
  std::map<std::string, std::string> headers;  // values are templates
  std::vector<int> status;                     // empty for any from 200 to 399
  Command command;                             // exec
  Duration interval{};
  Duration timeout{};
  int failures = 0;  // in a row, to count as unhealthy
  bool operator==(const Probe&) const = default;
};

enum class Ready { automatic, notify, node_ipc, probe };

struct Limit {
  int resource = 0;  // RLIMIT_*
  uint64_t soft = 0;
  uint64_t hard = 0;
  bool operator==(const Limit&) const = default;
};

// Hard limits on a worker's whole process tree. 0 is no limit.
struct Resources {
  uint64_t memory = 0;
  int millicores = 0;
  int tasks = 0;
  bool operator==(const Resources&) const = default;
};

struct Sandbox {
  std::vector<std::string> writable;
  std::optional<std::vector<std::string>> readable;  // unset for everything
  std::string token_file;                            // a copy of Status::token_file, which it hides
  bool operator==(const Sandbox&) const = default;
};

// What a process is started with. A change here replaces the workers.
struct Process {
  Command command;
  std::string dir;  // template; symlinks unresolved
  std::string user;
  std::string group;
  std::optional<unsigned> umask;
  std::optional<int> nice;
  std::vector<Limit> limits;
  std::optional<std::vector<std::string>> inherit_env;  // names; unset for all
  std::vector<std::string> env_files;
  Environment env;  // values are templates
  Input input = Input::null;
  bool tty = false;
  std::vector<Listen> listen;
  Pass pass = Pass::automatic;
  Pass port_pass = Pass::automatic;  // behind the proxy, `pass` as written: how a worker gets its own port
  Ready ready = Ready::automatic;
  std::optional<Probe> ready_probe;
  std::optional<Duration> watchdog;
  std::optional<Resources> resources;
  std::optional<Sandbox> sandbox;
  bool operator==(const Process&) const = default;
};

enum class Restart { always, on_failure, never };
enum class StopScope { main, tree, commands };

struct Backoff {
  Duration min{};
  Duration max{};
  Duration reset{};
  std::optional<int> max_restarts;  // failures in a row that are still followed by a restart
  bool operator==(const Backoff&) const = default;
};

// How many slots are replaced at a time.
struct Batch {
  int amount = 25;
  bool percent = true;
  bool operator==(const Batch&) const = default;
};

// How workers are looked after. A change here applies to the running ones.
struct Policy {
  int workers = 1;  // `auto` is already a number
  bool autostart = true;
  bool oneshot = false;  // true for a scheduled service too
  std::string schedule;  // a valid cron expression, or empty
  std::optional<Duration> timeout;
  std::vector<std::string> depends_on;
  std::vector<std::string> after;
  bool essential = false;
  Restart restart = Restart::always;
  std::vector<int> success_codes;
  Duration restart_delay{};
  Backoff backoff;
  bool overlap = false;
  Duration min_uptime{};
  Duration start_timeout{};
  Duration drain_timeout{};
  Duration drain_grace = std::chrono::seconds(1);
  int stop_signal = 0;
  StopScope stop_scope = StopScope::main;
  Duration stop_timeout{};
  std::optional<Probe> health;
  std::optional<uint64_t> max_memory;
  Duration probation = std::chrono::seconds(30);
  Batch batch;
  std::vector<std::string> watch;  // globs, from `dir`; one that starts with `!` excludes
  bool operator==(const Policy&) const = default;
};

enum class LogFormat { text, json, raw };

struct Logs {
  std::string dir;
  bool files = true;
  bool console = true;
  LogFormat format = LogFormat::text;
  uint64_t max_size = 0;
  int keep = 0;  // rotated files
  bool operator==(const Logs&) const = default;
};

struct Service {
  std::string name;  // safe as a file name; never starts with `.` or `-`, and with `@` only if built in
  Process process;
  Policy policy;
  Logs logs;  // the top-level settings, with the service's own on top
  bool operator==(const Service&) const = default;
};

struct Status {
  std::optional<Address> listen;
  std::string token_file;  // empty for one that the supervisor makes
  std::string tls_cert;
  std::string tls_key;
  bool operator==(const Status&) const = default;
};

struct Hook {
  std::vector<std::string> on;  // kinds of event
  Command command;
  std::string dir;
  Duration timeout{};
  bool operator==(const Hook&) const = default;
};

// Where alerts go. Its URL is a secret.
struct Notify {
  std::vector<std::string> on;  // kinds of event; empty for all that mean trouble
  std::string url;              // see url.h
  std::vector<std::string> to;  // of mail
  std::string from;
  Duration recover_after{};
  bool operator==(const Notify&) const = default;
};

struct Config {
  std::string path;
  std::string state_dir;
  Status status;
  std::string control_group;
  Logs logs;
  std::vector<Hook> hooks;
  std::vector<Service> services;  // each after those it depends on; otherwise in the file's order
  std::vector<Notify> notify;
  bool operator==(const Config&) const = default;
};

}  // namespace kume::config
