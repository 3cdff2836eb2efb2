#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "config/spec.h"
#include "logs/event.h"

// What the HTTP servers may ask of the supervisor.
namespace kume::control {

struct ExitView {
  std::optional<int> code;
  std::optional<int> signal;
  std::string reason;  // "killed by SIGKILL", or the failed step and its errno
  Duration ago{};
  std::vector<std::string> last_lines;  // log text, as written: never for /durum
  std::string hint;                     // the likely cause and the way out, or empty; never for /durum
};

// While one worker replaces another, a slot has two of these.
struct WorkerView {
  int slot = 0;
  std::optional<int> pid;
  std::string state;  // starting, ready, draining, stopping, backoff, exited or failed
  int generation = 0;
  int restarts = 0;
  int failures = 0;  // in a row
  Duration uptime{};
  std::optional<Duration> retry_in;
  std::optional<ExitView> last_exit;  // of the slot
  uint64_t tag = 0;                   // see os/process_tree.h
  std::optional<int> peer;            // its entry in the peer table
};

struct RolloutView {
  std::string stage;  // canary, proving, replacing, draining or rolling_back
  int generation = 0;
  int done = 0;
  int total = 0;
};

struct ServiceView {
  std::string name;
  // waiting (for dependencies), starting, running, degraded, failed, stopping, stopped, scheduled, or
  // done (ended for good, with success)
  std::string state;
  bool as_configured = true;  // false: `status` exits with 1
  bool ready = true;          // false: /readyz fails
  std::string note;           // "waiting for db", "the previous release is still running: ..."
  std::vector<config::Listen> listen;
  int queued = 0;  // connections that wait in the listeners
  int configured = 0;
  int wanted = 0;  // differs from `configured` after `scale`
  bool stopped_by_command = false;
  bool oneshot = false;
  bool respawns = false;  // a killed worker is always replaced
  int generation = 0;
  std::optional<RolloutView> rollout;
  std::optional<WallTime> next_run;
  std::map<std::string, uint64_t>
      restarts;  // by reason: crash, exit, start_timeout, health, watchdog, memory
  uint64_t rollouts_done = 0;
  uint64_t rollouts_failed = 0;
  uint64_t dropped_file_lines = 0;
  uint64_t dropped_console_lines = 0;
  config::Logs logs;
  std::string peer_table;  // a path
  std::vector<WorkerView> workers;
};

struct Snapshot {
  int pid = 0;
  std::optional<int> keeper_pid;
  Duration uptime{};
  int upgrades = 0;   // of this pid
  std::string state;  // starting, running or stopping
  std::string config;
  config::Logs logs;  // where events are written
  std::vector<ServiceView> services;
  bool whole = true;  // no service was left out
};

// The services that a snapshot must hold. It holds them all if one of `names` is not a service's name, so
// a client's globs are never matched on the supervising thread.
struct Scope {
  bool all = true;
  std::vector<std::string> names;

  static Scope none() { return {.all = false}; }
  static Scope of(const std::vector<std::string>& globs) { return {globs.empty(), globs}; }
};

struct Command {
  enum class Verb { start, stop, restart, scale, signal, reload, upgrade, shutdown };
  Verb verb = Verb::start;
  std::vector<std::string> services;  // names or globs
  bool all = false;
  int number = 0;           // scale: workers; signal: the signal
  std::optional<int> slot;  // signal: this slot alone
  bool dry_run = false;     // reload
  bool prune = false;       // reload
  bool kill = false;        // shutdown: SIGKILL at once
};

// A `restart` or `reload` was carried out, but cut a request or had to kill a worker.
inline constexpr int kDoneWithLosses = 4;

struct Outcome {
  int status = 0;                       // the command's exit status
  std::string message;                  // may have several lines
  std::vector<std::string> last_lines;  // of the worker that failed, as written
  int connections_cut = 0;
};

// Called on the supervising thread, so neither may block. `finish` comes once, last. For `shutdown` it
// comes just before the supervisor exits, and for `upgrade` just before it becomes the new binary.
struct Reply {
  std::function<void(std::string line)> progress;
  std::function<void(Outcome)> finish;
};

// Any thread may call these. `snapshot` waits for the supervising thread, and gives nothing if that has
// ended or does not answer within a few seconds.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::optional<Snapshot> snapshot(const Scope& scope) = 0;
  virtual void submit(Command command, Reply reply) = 0;
};

}  // namespace kume::control
