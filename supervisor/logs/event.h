#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"

namespace kume::logs {

enum class Level { info, warning, error };

// Something that the supervisor did or saw. It holds no environment, arguments or log text.
struct Event {
  WallTime time;
  Level level = Level::info;
  std::string kind;     // a fixed word: start, ready, exit, crash, rollout_done...
  std::string service;  // empty for the supervisor itself
  std::optional<int> slot;
  std::optional<int> pid;
  std::string message;  // a whole sentence, which needs only the service's name before it
};

// One JSON object on one line, without the newline.
std::string to_json(const Event& event);
Result<Event> parse_event(std::string_view json);

}  // namespace kume::logs
