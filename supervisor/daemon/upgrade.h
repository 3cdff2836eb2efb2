#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/errands.h"

// An upgrade is an execve of the installed program, which is passed the state and starts a new keeper.
namespace kume::daemon {

inline constexpr const char* kCheckStateArgument = "--check-handover-state";

// How this process was started, and so how the new program will be.
struct CommandLine {
  std::string program;  // absolute, symlinks unresolved
  std::vector<std::string> arguments;
};
CommandLine own_command_line();

struct NewProgram {
  std::string version;
  bool reads_exec_state = false;  // 0.1.1 can only take over from the keeper
};

// Has the installed program read a copy of the state. `done` is told what it is, or why it will not do.
void check_new_program(Context& context, Errands& errands, const CommandLine& command,
                       const std::function<void(const Result<NewProgram>&)>& done);
// The other side of that: reads the state from stdin.
int check_state();

// Returns only on failure. With no `state`, the new program takes over from the keeper.
Error execute_new_program(const Context& context, const os::InstanceLock& claim, const CommandLine& command,
                          keeper::ExecState* state);
// The claim that the previous program passed on, if this process has just been upgraded.
std::optional<os::InstanceLock> claim_after_upgrade();

}  // namespace kume::daemon
