#pragma once

#include <cstddef>

#include "common/clock.h"
#include "os/pid_table.h"
#include "os/runtime_dir.h"

// Cleaning up when there is no state to take over.
namespace kume::runtime {

// Ends every process that the pid table names or that carries one of its tags: SIGTERM, then SIGKILL once
// `timeout` is over. It empties the pid table, and returns how many there were.
size_t stop_leftovers(os::PidTable& pid_table, Duration timeout);

// SIGKILL for the runtime directory's keeper, if there is one.
void kill_keeper(const os::RuntimeDir& runtime_dir);

}  // namespace kume::runtime
