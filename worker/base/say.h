#pragma once

#include <fmt/core.h>

#include <string_view>

namespace kume {

void say_line(std::string_view line);

// Writes one line to stderr, from any thread. The supervisor adds the time and the pid.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  say_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kume
