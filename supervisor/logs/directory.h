#pragma once

#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume::logs {

// `web.log`, `web.log.1`... The events are in `@events.log`, as no service's name starts with `@`.
std::string log_name(const std::string& service, int rotation = 0);

// The names in it; none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// Opens an absolute path for use with the *at calls, making what is missing. A worker may own part of the
// path, so a symlink is followed only if it belongs to us or to root.
Result<Fd> open_log_directory(const std::string& path);

}  // namespace kume::logs
