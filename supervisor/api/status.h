#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/named_enum.h"
#include "config/spec.h"

// The state of the cluster, as the supervisor reports it and its clients read it. See docs/reference/api.md.
//
// Each struct's `fields` lists its JSON members once, for both writing and reading. A `full_only` member is
// in /api/status but not in /durum. A member that is not listed stays inside the supervisor.
namespace kume::api {

// A name from a later version reads as `unknown`.
KUME_NAMED_ENUM(SupervisorState, unknown, starting, running, stopping, lost)
// `waiting` is for dependencies; `done` has ended for good, with success; `unstable` runs now, but keeps
// failing.
KUME_NAMED_ENUM(ServiceState, unknown, waiting, starting, running, degraded, failed, stopping, stopped,
                scheduled, done, unstable)
KUME_NAMED_ENUM(WorkerState, unknown, starting, ready, draining, stopping, backoff, exited, failed)
KUME_NAMED_ENUM(RolloutStage, unknown, canary, proving, replacing, draining, rolling_back)
KUME_NAMED_ENUM(ExitKind, unknown, code, signal, not_started, timeout, unhealthy)
KUME_NAMED_ENUM(Protocol, unknown, tcp, http)

// A Duration is written in seconds; this is written in milliseconds.
using Milliseconds = std::chrono::duration<double, std::milli>;

// How a worker ended.
struct ExitInfo {
  ExitKind kind{};
  std::optional<int> code;
  std::optional<std::string> signal;  // "SIGKILL"
  std::string reason;                 // follows the worker's name: "was killed by SIGKILL (signal 9)"
  std::string public_reason;          // the same for clients without the token: it quotes no path or command
  std::string summary;                // for a table: "killed by SIGKILL (signal 9)", "could not start"
  std::string detail;  // what the summary leaves out, if anything: "cannot execute /bin/x: ..."
  Duration ago{};
  std::vector<std::string> last_lines;  // of its output
  std::string hint;                     // the likely cause and the way out, or empty

  static void fields(auto& self, auto& visit) {
    visit("code", self.code);
    visit("signal", self.signal);
    visit("reason", self.reason);
    visit("ago_s", self.ago);
    visit("kind", self.kind);
    visit.full_only("last_lines", self.last_lines);
    visit.full_only("hint", self.hint);
    visit.full_only("summary", self.summary);
    visit.full_only("detail", self.detail);
  }
};

// What a worker reports about itself in the peer table.
struct Figures {
  uint64_t requests = 0;
  uint32_t connections = 0;
  uint32_t pool_queue = 0;
  Milliseconds loop_lag{};
  Milliseconds busy{};  // since its event loop last waited

  static void fields(auto& self, auto& visit) {
    visit("requests", self.requests);
    visit("connections", self.connections);
    visit("loop_lag_ms", self.loop_lag);
    visit("pool_queue", self.pool_queue);
    visit("busy_ms", self.busy);
  }
};

// What the kernel counts for a worker that has `resources`.
struct ResourceUsage {
  uint64_t memory_bytes = 0;  // with the files that it has in the page cache
  uint64_t tasks = 0;
  uint64_t tasks_refused = 0;
  Milliseconds throttled{};
  double throttled_percent = 0;  // of the time since the previous reading

  static void fields(auto& self, auto& visit) {
    visit("memory_bytes", self.memory_bytes);
    visit("tasks", self.tasks);
    visit("tasks_refused", self.tasks_refused);
    visit("throttled_ms", self.throttled);
    visit("throttled_percent", self.throttled_percent);
  }
};

// While one worker replaces another, a slot has two of these.
struct WorkerStatus {
  int slot = 0;
  std::optional<int> pid;
  WorkerState state{};
  int generation = 0;
  int restarts = 0;
  int failures = 0;  // in a row
  Duration uptime{};
  std::optional<Duration> retry_in;
  std::optional<ExitInfo> last_exit;  // of the slot
  uint64_t tag = 0;                   // see os/process_tree.h
  std::optional<int> peer;            // its entry in the peer table
  std::optional<int> port;            // its own, behind the proxy
  bool exposed = false;               // other machines can reach that port
  std::string cgroup;                 // its directory, if it has `resources`

  // Filled in by server::UsageMeter. CPU and memory include the worker's descendants.
  double cpu_percent = 0;  // of one core, since the previous reading or the worker's start
  uint64_t rss_bytes = 0;
  std::optional<Figures> figures;
  std::optional<ResourceUsage> resources;
  bool blocked = false;  // its event loop has been busy for too long

  static void fields(auto& self, auto& visit) {
    visit("slot", self.slot);
    visit("pid", self.pid);
    visit("state", self.state);
    visit("generation", self.generation);
    visit("restarts", self.restarts);
    visit("uptime_s", self.uptime);
    visit("cpu_percent", self.cpu_percent);
    visit("rss_bytes", self.rss_bytes);
    visit("last_exit", self.last_exit);
    visit("failures", self.failures);
    visit("retry_in_s", self.retry_in);
    visit("blocked", self.blocked);
    visit("figures", self.figures);
    visit("port", self.port);
    visit("exposed", self.exposed);
    visit("resources", self.resources);
  }
};

struct RolloutStatus {
  RolloutStage stage{};
  int generation = 0;
  int done = 0;
  int total = 0;

  static void fields(auto& self, auto& visit) {
    visit("stage", self.stage);
    visit("generation", self.generation);
    visit("done", self.done);
    visit("total", self.total);
  }
};

struct ReleaseStatus {
  std::string dir;   // where the release symlink led; without one, the service's directory
  std::string name;  // the same from the symlink's own directory; empty without one
  std::string commit;
  std::optional<Duration> probation;  // what is left of it

  static void fields(auto& self, auto& visit) {
    visit("dir", self.dir);
    visit("name", self.name);
    visit("commit", self.commit);
    visit("probation_s", self.probation);
  }
};

struct ProxyListener {
  bool tls = false;
  std::vector<std::string> hosts;
  bool redirect = false;

  static void fields(auto& self, auto& visit) {
    visit("tls", self.tls);
    visit("hosts", self.hosts);
    visit("redirect", self.redirect);
  }
};

// What the proxy has seen of a service.
struct ProxyStatus {
  uint64_t requests = 0;
  uint64_t errors = 0;
  uint64_t active = 0;
  Milliseconds latency{};
  std::vector<ProxyListener> listeners;  // one for each address

  static void fields(auto& self, auto& visit) {
    visit("requests", self.requests);
    visit("errors", self.errors);
    visit("active", self.active);
    visit("latency_ms", self.latency);
    visit("listeners", self.listeners);
  }
};

// The final HTTP answers of a service's workers. They fall only when the supervisor is restarted or upgraded.
struct Answers {
  uint64_t total = 0;
  uint64_t errors = 0;            // 5xx
  std::vector<uint64_t> latency;  // how many fell into each bucket of common/latency.h

  static void fields(auto& self, auto& visit) {
    visit("total", self.total);
    visit("errors", self.errors);
    visit("latency", self.latency);
  }
};

struct ServiceStatus {
  std::string name;
  ServiceState state{};
  bool as_configured = true;        // false: `status` exits with 1
  bool ready = true;                // false: /readyz fails
  std::string note;                 // "waiting for db", "the previous release is still running: ..."
  std::string public_note;          // the same for clients without the token: it quotes no path or command
  std::vector<std::string> listen;  // as Address::text gives them
  std::vector<Protocol> protocols;  // one for each address
  int queued = 0;                   // connections that wait in the listeners
  int configured = 0;
  int wanted = 0;  // differs from `configured` after `scale`
  bool stopped_by_command = false;
  bool oneshot = false;
  bool respawns = false;  // a killed worker is always replaced
  bool tty = false;
  int generation = 0;
  std::optional<RolloutStatus> rollout;
  std::optional<ReleaseStatus> release;
  std::optional<WallTime> next_run;
  std::optional<ProxyStatus> proxy;
  std::optional<Answers> answers;
  std::map<std::string, uint64_t> restarts;  // by the reason's label in /metrics
  uint64_t rollouts_done = 0;
  uint64_t rollouts_failed = 0;
  uint64_t dropped_file_lines = 0;
  uint64_t dropped_console_lines = 0;
  config::Logs logs;
  std::string peer_table;  // a path
  std::vector<WorkerStatus> workers;

  // Filled in by server::UsageMeter. These never fall, though workers come and go.
  Milliseconds total_cpu{};
  uint64_t total_requests = 0;
  Milliseconds total_throttled{};
  uint64_t total_tasks_refused = 0;

  // By slot.
  std::map<int, int> ready_pids() const {
    std::map<int, int> pids;
    for (const WorkerStatus& worker : workers) {
      if (worker.state == WorkerState::ready && worker.pid) pids[worker.slot] = *worker.pid;
    }
    return pids;
  }

  static void fields(auto& self, auto& visit) {
    visit("name", self.name);
    visit("state", self.state);
    visit("listen", self.listen);
    visit("protocols", self.protocols);
    visit("respawns", self.respawns);
    visit.full_only("tty", self.tty);
    visit("queued", self.queued);
    visit("note", self.note);
    visit("as_configured", self.as_configured);
    visit("ready", self.ready);
    visit("configured", self.configured);
    visit("wanted", self.wanted);
    visit("stopped_by_command", self.stopped_by_command);
    visit("oneshot", self.oneshot);
    visit("generation", self.generation);
    visit("next_run", self.next_run);
    visit("rollout", self.rollout);
    visit("release", self.release);
    visit("proxy", self.proxy);
    visit("answers", self.answers);
    visit("dropped_lines", self.dropped_file_lines);
    visit("restarts_by_reason", self.restarts);
    visit("cpu_ms", self.total_cpu);
    visit("throttled_ms", self.total_throttled);
    visit("tasks_refused", self.total_tasks_refused);
    visit("workers", self.workers);
  }
};

struct SupervisorStatus {
  int pid = 0;
  std::optional<int> keeper_pid;
  Duration uptime{};
  SupervisorState state{};
  int upgrades = 0;  // of this pid
  std::string config;
  // Filled in by the server.
  std::string version;
  uint64_t events = 0;  // published so far
  // Filled in by the monitor when the state is `lost`: the time of everything else in the status.
  std::optional<WallTime> last_seen;

  static void fields(auto& self, auto& visit) {
    visit("pid", self.pid);
    visit("keeper_pid", self.keeper_pid);
    visit("version", self.version);
    visit("uptime_s", self.uptime);
    visit("state", self.state);
    visit("upgrades", self.upgrades);
    visit("events", self.events);
    visit("last_seen", self.last_seen);
    visit.full_only("config", self.config);
  }
};

struct Status {
  SupervisorStatus supervisor;
  std::vector<ServiceStatus> services;
  config::Logs logs;  // where events are written
  std::string state_dir;
  bool whole = true;  // no service was left out

  static void fields(auto& self, auto& visit) {
    visit("supervisor", self.supervisor);
    visit("services", self.services);
  }
};

}  // namespace kume::api
