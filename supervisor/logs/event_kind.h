#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "logs/words.h"

namespace kume::logs {

enum class EventKind {
  start,
  ready,
  exit,
  crash,
  crash_loop,
  gave_up,
  stop,
  unhealthy,
  ended,
  skipped,
  rollout_started,
  rollout_done,
  rollout_failed,
  cut,
  killed,
  queued,
  port,
  hint,
  listener,
  hook,
  command,
  supervisor,
  keeper,
  started,
  adopt,
  upgrade,
  reload,
  reload_failed,
  shutdown,
  config,
  state_dir,
  status,
  leftovers,
  log_failed,
  log_dropped,
  console_dropped,
  dropped
};

// In the order of the enumeration.
inline constexpr auto kEventKindWords = std::to_array<std::string_view>(
    {"start",           "ready",        "exit",           "crash",      "crash_loop",
     "gave_up",         "stop",         "unhealthy",      "ended",      "skipped",
     "rollout_started", "rollout_done", "rollout_failed", "cut",        "killed",
     "queued",          "port",         "hint",           "listener",   "hook",
     "command",         "supervisor",   "keeper",         "started",    "adopt",
     "upgrade",         "reload",       "reload_failed",  "shutdown",   "config",
     "state_dir",       "status",       "leftovers",      "log_failed", "log_dropped",
     "console_dropped", "dropped"});
static_assert(kEventKindWords.size() == static_cast<size_t>(EventKind::dropped) + 1);

constexpr std::string_view name_of(EventKind kind) { return kEventKindWords[static_cast<size_t>(kind)]; }

// Nothing for a kind that only another version writes.
inline std::optional<EventKind> find_event_kind(std::string_view name) {
  return from_word<EventKind>(kEventKindWords, name);
}

}  // namespace kume::logs
