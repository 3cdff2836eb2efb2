#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "api/client.h"
#include "common/exit_status.h"

namespace kume::cli {

// `kume` if that is how we were called; otherwise `supervisor`.
std::string_view program_name();

// To stdout, buffered. Both end the process if it cannot be written.
void print(std::string_view text);
void flush_output();
// Flushes and waits, but ends the process as soon as stdout is a pipe that has lost its reader.
void pause_output(std::chrono::milliseconds time);

// To stderr, made safe for a terminal, with a newline after it.
void print_stderr(std::string_view message);
// Prints the message after the program's name, and gives `status` back.
ExitStatus fail(ExitStatus status, std::string_view message);
// The same, with the exit status that fits it.
ExitStatus fail(const api::ClientError& failure);

// As logs::terminal_safe, but newlines stay.
std::string safe_lines(std::string_view text);

// Whether stdout is a terminal that wants colour.
bool use_colour();

}  // namespace kume::cli
