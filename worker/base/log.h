#pragma once

#include <fmt/core.h>

#include <string_view>

namespace kume {

void log_line(std::string_view line);

// Writes one line to stderr, from any thread. The supervisor adds the time and the pid.
template <class... Args>
void log_message(fmt::format_string<Args...> format, Args&&... args) {
  log_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kume
