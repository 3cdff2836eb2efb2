#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/errands.h"

// An upgrade is an execve of the installed program, which then takes over from the keeper.
namespace kume::daemon {

inline constexpr const char* kCheckStateArgument = "--check-handover-state";

// How this process was started, and so how the new program will be.
struct CommandLine {
  std::string program;  // absolute, symlinks unresolved
  std::vector<std::string> arguments;
};
CommandLine own_command_line();

// Has the installed program read a copy of the state. `done` is told its version, or why it will not do.
void check_new_program(Context& context, Errands& errands, const CommandLine& command,
                       const std::function<void(const Result<std::string>&)>& done);
// The other side of that: reads the state from stdin.
int check_state();

// Returns only on failure.
Error execute_new_program(const Context& context, const os::Claim& claim, const CommandLine& command);
// The claim that the previous program passed on, if this process has just been upgraded.
std::optional<os::Claim> claim_after_upgrade();

}  // namespace kume::daemon
