#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "common/result.h"

namespace kume::cli {

// `kume` if that is how we were called; otherwise `supervisor`.
std::string_view program_name();

// To stdout, buffered. Both end the process if it cannot be written.
void print(std::string_view text);
void flush_output();
// Flushes and waits, but ends the process as soon as stdout is a pipe that has lost its reader.
void pause_output(std::chrono::milliseconds time);

// To stderr, made safe for a terminal, with a newline after it.
void tell(std::string_view message);
// Tells the message as our own, and gives `status` back.
int fail(int status, std::string_view message);
// The same for an error of a control::Client, with the exit status that fits it.
int fail(const Error& failure);

// As logs::terminal_safe, but newlines stay.
std::string safe_lines(std::string_view text);

// Whether stdout is a terminal that wants colour.
bool use_colour();

}  // namespace kume::cli
