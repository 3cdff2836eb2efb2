#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume::os {

// A sandboxed process has this hard RLIMIT_LOCKS, which is above every tag. It cannot raise it again.
inline constexpr uint64_t kSandboxMark = uint64_t{1} << 63;

// What os/spawn.cpp applies to a process just before it executes its program.
struct Sandbox {
  struct Path {
    std::string name;
    bool writable = false;
    bool required = false;  // otherwise it is left out if it cannot be opened
  };

  // It opens the paths, so it may hang on a filesystem. The `secrets` that exist cannot be read, unless they
  // are writable.
  static Result<Sandbox> create(const std::vector<Path>& paths, bool limit_reading,
                                const std::vector<std::string>& secrets);

  Fd ruleset;                          // of Landlock
  const sock_fprog* filter = nullptr;  // of seccomp, for what this kernel's Landlock leaves open
};

// An error, which names the way out, if this kernel cannot enforce a sandbox.
Result<> check_sandbox();

// Whether the other end of a Unix socket was connected from a sandbox, or by a process that is gone and so
// might have been in one.
bool is_sandboxed_peer(int socket);

}  // namespace kume::os
