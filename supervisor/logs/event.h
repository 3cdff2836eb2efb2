#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/clock.h"
#include "common/named_enum.h"

namespace kume::logs {

enum class Level { info, warning, error };

KUME_NAMED_ENUM(EventKind, start, ready, exit, crash, crash_loop, gave_up, stop, unhealthy, ended, skipped,
                rollout_started, rollout_done, rollout_failed, cut, killed, queued, port, hint, listener,
                hook, command, supervisor, keeper, started, adopt, upgrade, reload, reload_failed, shutdown,
                config, state_dir, status, leftovers, log_failed, log_dropped, console_dropped, dropped,
                runtime_dir, certificate, probation, rollback, watch, attach, monitor)

// Something that the supervisor did or saw. It holds no environment, arguments or log text.
struct Event {
  WallTime time;
  Level level = Level::info;
  EventKind kind{};
  std::string service;  // empty for the supervisor itself
  std::optional<int> slot;
  std::optional<int> pid;
  std::string message;  // a whole sentence, which needs only the service's name before it
  // The message for clients without the token: it quotes no path, command or configuration.
  std::optional<std::string> public_message;
  std::optional<uint64_t> peak_rss_bytes;  // of a worker that has ended
  std::string limit;                       // the one that ended it, if any: "max_memory", "limits.cpu"
};

// As the event log stores it: what `render_json` gives, and the public message if there is one.
std::string to_json(const Event& event);

}  // namespace kume::logs
