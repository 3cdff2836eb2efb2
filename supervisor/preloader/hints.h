#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

#include "preloader/session.h"

// Explains why a worker did not get ready, and what to do about it. A hint must never be wrong: where the
// evidence only suggests a cause, the hint says "if".
namespace kume::preloader {

struct Evidence {
  std::optional<Progress> progress;  // unset for a worker without the library
  std::span<const config::Listen> listen;
  std::span<const pid_t> processes;  // the main one first; empty once it has ended
  std::string program;               // the path that was executed
  std::span<const std::string> last_lines;
  bool overlapped = false;  // it was started while the worker that it replaces still ran
};

std::string hint_from(const Evidence& evidence);

// Whether a program's output says that it could not bind an address.
bool complains_of_address(std::span<const std::string> last_lines);

// For a port that is known to be held by the worker that is being replaced.
std::string explain_port_of_predecessor(uint16_t port);

}  // namespace kume::preloader
