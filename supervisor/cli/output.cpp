#include "cli/output.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/arguments.h"
#include "common/environment.h"
#include "config/text.h"
#include "control/client.h"
#include "logs/text.h"
#include "os/unix_socket.h"

namespace kume::cli {
namespace {

// SIGPIPE is blocked, so a reader that has left shows as an error.
[[noreturn]] void give_up_output() {
  if (errno == EPIPE) ::_exit(128 + SIGPIPE);
  const std::string line =
      fmt::format("{}: {}\n", program_name(), errno_error("cannot write the output").message);
  std::fputs(line.c_str(), stderr);
  ::_exit(kFailed);
}

}  // namespace

std::string_view program_name() {
  return std::string_view(program_invocation_short_name) == "kume" ? "kume" : "supervisor";
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) give_up_output();
}

void flush_output() {
  if (std::fflush(stdout) != 0) give_up_output();
}

void pause_output(std::chrono::milliseconds time) {
  flush_output();
  if (os::wait_for(STDOUT_FILENO, 0, static_cast<int>(time.count()))) ::_exit(128 + SIGPIPE);
}

void tell(std::string_view message) {
  flush_output();
  std::fputs((safe_lines(message) + '\n').c_str(), stderr);
}

int fail(int status, std::string_view message) {
  tell(fmt::format("{}: {}", program_name(), message));
  return status;
}

int fail(const Error& failure) {
  if (failure.code == control::kNoSupervisor) return fail(kNotRunning, failure.message);
  return fail(failure.code == control::kBadRequest ? kBadUsage : kFailed, failure.message);
}

std::string safe_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : config::split(text, '\n')) lines.push_back(logs::terminal_safe(line));
  return config::join(lines, "\n");
}

bool use_colour() {
  return ::isatty(STDOUT_FILENO) != 0 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

}  // namespace kume::cli
