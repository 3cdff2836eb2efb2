#pragma once

#include "os/spawn.h"

// What a new process does between its creation and its `execve`.
namespace kume::os {

inline constexpr size_t kMaxStaged =
    Spawner::kMaxFds + 3;  // with the program, the sandbox, and the pipe for a failure

// All that the child needs. It runs beside us in our memory until it executes, so it must not allocate.
struct ChildMemory {
  SpawnRequest request;
  std::vector<std::string> assignments;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  char listen_pid[22] = "LISTEN_PID=";
  int staged[kMaxStaged];
  size_t fd_count = 0;
  int ruleset = -1;
  std::string cgroup_procs;  // set if it must join its cgroup by itself
  int shares_fds = 1;        // a futex
  alignas(64) char stack[8192];
};

std::unique_ptr<ChildMemory> memory_for(SpawnRequest request);

// The child's entry point, given its ChildMemory. On failure it writes to its last descriptor, a pipe.
int run_child(void* memory);
std::optional<StartError> read_failure(int pipe, const SpawnRequest& request);

}  // namespace kume::os
