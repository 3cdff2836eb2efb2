#pragma once

#include <fmt/core.h>

#include "common/log.h"

namespace kume {

// Writes one line to stderr, from any thread. The supervisor adds the time and the pid.
template <class... Args>
void log_message(fmt::format_string<Args...> format, Args&&... args) {
  log_line("worker: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace kume
