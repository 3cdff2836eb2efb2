#pragma once

#include <string>

#include "common/fd.h"
#include "common/result.h"
#include "os/runtime_dir.h"

namespace kume::runtime {

// The keeper's record that holds a copy of the lock, so that it outlasts a supervisor's death or upgrade.
inline constexpr const char* kStateLockKey = "state_lock";

// Makes the state directory this cluster's for as long as any copy of the result is open. If another cluster
// uses it, the error names that one's configuration.
Result<Fd> lock_state_dir(const std::string& state_dir, const os::RuntimeDir& runtime_dir);

}  // namespace kume::runtime
