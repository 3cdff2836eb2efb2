#pragma once

#include <string>
#include <string_view>

namespace kume::config {

// The line with `exec` before its last command, so that the program takes the shell's pid, and with it
// LISTEN_PID and the signals. A line whose meaning that might change comes back as it is.
std::string exec_last_command(std::string_view line);

}  // namespace kume::config
