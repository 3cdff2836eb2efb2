#pragma once

#include "keeper/exec_state.h"
#include "runtime/process/helper_processes.h"

// An upgrade is an execve of the installed program, which is passed the state and starts a new keeper.
namespace kume::runtime {

inline constexpr const char* kCheckStateArgument = "--check-handover-state";

// How this process was started, and so how the new program will be.
struct CommandLine {
  std::string program;  // absolute, symlinks unresolved
  std::vector<std::string> arguments;
};
CommandLine own_command_line();

// Has the installed program read a copy of the state. `done` is told its version, or why it will not do.
void check_new_program(HelperProcesses& helpers, const CommandLine& command,
                       const config::Environment& environment, std::string state,
                       const std::function<void(const Result<std::string>&)>& done);
// The other side of that: reads the state from stdin.
int check_state();

// Returns only on failure.
Error execute_new_program(const CommandLine& command, const os::InstanceLock& instance,
                          const rlimit& open_files, keeper::ExecState& state);
// The lock that the previous program passed on, if this process has just been upgraded.
std::optional<os::InstanceLock> lock_after_upgrade();

}  // namespace kume::runtime
