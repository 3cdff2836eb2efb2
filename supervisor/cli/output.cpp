#include "cli/output.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "common/environment.h"
#include "config/text.h"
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
  ::_exit(static_cast<int>(ExitStatus::failed));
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

void print_stderr(std::string_view message) {
  flush_output();
  std::fputs((safe_lines(message) + '\n').c_str(), stderr);
}

ExitStatus fail(ExitStatus status, std::string_view message) {
  print_stderr(fmt::format("{}: {}", program_name(), message));
  return status;
}

ExitStatus fail(const api::ClientError& failure) {
  using enum api::ClientError::Kind;
  if (failure.kind == no_supervisor) return fail(ExitStatus::not_running, failure.message);
  return fail(failure.kind == bad_request ? ExitStatus::bad_input : ExitStatus::failed, failure.message);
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
