#pragma once

#include "common/file.h"

namespace kume {

// Writes one line to stderr. The supervisor adds the time and the pid.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  (void)write_all(2, "worker: " + fmt::format(format, std::forward<Args>(args)...) + '\n');
}

}  // namespace kume
