#pragma once

#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume {

// The listeners that this process was started with, by systemd's activation protocol, made non-blocking and
// close-on-exec. None if LISTEN_FDS is unset or meant for another process. Call it once.
Result<std::vector<Fd>> take_activated_listeners();

}  // namespace kume
