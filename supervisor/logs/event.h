#pragma once

#include <optional>
#include <string>

#include "common/clock.h"
#include "logs/event_kind.h"

namespace kume::logs {

enum class Level { info, warning, error };

// Something that the supervisor did or saw. It holds no environment, arguments or log text.
struct Event {
  WallTime time;
  Level level = Level::info;
  EventKind kind{};
  std::string service;  // empty for the supervisor itself
  std::optional<int> slot;
  std::optional<int> pid;
  std::string message;  // a whole sentence, which needs only the service's name before it
  // The message for clients without the token: it quotes no path, command or configuration. Never logged.
  std::optional<std::string> public_message;
};

// One JSON object on one line, without the newline.
std::string to_json(const Event& event);

}  // namespace kume::logs
