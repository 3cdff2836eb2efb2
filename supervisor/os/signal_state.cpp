#include "os/signal_state.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <filesystem>

#include "common/file.h"

namespace kume::os {
namespace {

// The rest of the line of /proc/PID/status that has this label.
std::string_view field(std::string_view status, std::string_view label) {
  const std::string start = fmt::format("\n{}:\t", label);
  const size_t found = status.find(start);
  return found == std::string_view::npos ? "" : status.substr(found + start.size());
}

uint64_t number(std::string_view text, int base) {
  uint64_t value = 0;
  std::from_chars(text.begin(), text.end(), value, base);
  return value;
}

}  // namespace

bool SignalState::is_shell() const {
  constexpr std::array kShells{"sh", "dash", "bash", "ash", "ksh", "mksh", "yash", "zsh", "fish"};
  return std::ranges::count(kShells, program) > 0;
}

std::optional<SignalState> signal_state(pid_t pid, int signal) {
  const auto status = read_file(fmt::format("/proc/{}/status", pid));
  if (!status) return std::nullopt;
  const std::string_view state = field(*status, "State");
  // A process whose first thread has ended shows as a zombie while the others run.
  if (state.starts_with('Z') && number(field(*status, "Threads"), 10) <= 1) return std::nullopt;
  const auto has = [&](std::string_view mask, int which) {
    return (number(field(*status, mask), 16) >> (which - 1) & 1) != 0;
  };
  const auto arguments = read_file(fmt::format("/proc/{}/cmdline", pid));
  return SignalState{.program = std::filesystem::path(arguments ? arguments->c_str() : "").filename(),
                     .parent = static_cast<pid_t>(number(field(*status, "PPid"), 10)),
                     .in_first_group = ::getpgid(pid) == ::getsid(pid),
                     .stopped = state.starts_with('T'),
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
