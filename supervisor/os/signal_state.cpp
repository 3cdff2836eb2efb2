#include "os/signal_state.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "common/result.h"
#include "os/proc.h"

namespace kume::os {

bool SignalState::is_shell() const {
  constexpr std::array kShells{"sh", "dash", "bash", "ash", "ksh", "mksh", "yash", "zsh", "fish"};
  return std::ranges::count(kShells, program) > 0;
}

std::optional<SignalState> signal_state(pid_t pid, int signal) {
  const std::string status = read_proc(pid, "status");
  const auto stat = read_stat(pid);
  if (status.empty() || !stat || stat->has_ended()) return std::nullopt;
  const auto has = [&](std::string_view mask, int which) {
    return (number_after(status, fmt::format("\n{}:", mask), 16) >> (which - 1) & 1) != 0;
  };
  const std::string arguments = read_proc(pid, "cmdline");
  return SignalState{.program = std::filesystem::path(arguments.substr(0, arguments.find('\0'))).filename(),
                     .parent = stat->parent,
                     .in_first_group = ::getpgid(pid) == ::getsid(pid),
                     .stopped = stat->state == 'T',
                     .catches = has("SigCgt", signal),
                     .blocks = has("SigBlk", signal),
                     .ignores = has("SigIgn", signal),
                     .pending = has("ShdPnd", signal),
                     .ignores_keyboard = has("SigIgn", SIGINT) && has("SigIgn", SIGQUIT)};
}

bool is_background_command(pid_t pid, const SignalState& state) {
  if (state.ignores_keyboard) return true;
  // Node, for one, resets its signals. The link's own mode tells how the descriptor was opened.
  const std::string input = fmt::format("/proc/{}/fd/0", pid);
  struct stat link{};
  std::error_code ignored;
  return std::filesystem::read_symlink(input, ignored) == "/dev/null" && ::lstat(input.c_str(), &link) == 0 &&
         (link.st_mode & S_IWUSR) == 0;
}

}  // namespace kume::os
