#pragma once

#include "common/fd.h"

// POSIX record locks, which tell who holds them, and end with their process.
namespace kume::os {

bool try_lock(const Fd& file);

// A pidfd of the other process that has locked the file; an empty one if none has.
Fd lock_holder(const Fd& file);

}  // namespace kume::os
