#pragma once

#include <sys/types.h>

#include "common/fd.h"

// POSIX record locks, which tell who holds them, and end with their process.
namespace kume::os {

bool try_lock(const Fd& file);

// The other process that has locked the file; 0 if none has.
pid_t lock_holder_pid(const Fd& file);
// A pidfd of the same, or an empty one.
Fd lock_holder(const Fd& file);

}  // namespace kume::os
