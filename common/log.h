#pragma once

#include <cstdio>
#include <string_view>

namespace kume {

// Writes one of the program's own messages as a line, through spdlog. Any thread may call it.
void log_line(std::string_view line, std::FILE* stream = stderr);

}  // namespace kume
