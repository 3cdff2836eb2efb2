#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace kume::os {

// A process's children, zombies included; nothing if the kernel does not tell (CONFIG_PROC_CHILDREN). The
// kernel may skip a child when another is reaped meanwhile. So the list is known to be complete only if it is
// empty, or if the caller is the thread that does the reaping.
std::optional<std::vector<pid_t>> children_of(pid_t pid);

}  // namespace kume::os
