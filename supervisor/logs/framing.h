#pragma once

#include <string>
#include <string_view>

#include "config/spec.h"
#include "logs/record.h"

namespace kume::logs {

// The prefix and escaping for a batch of lines that share their time and origin.
struct Framing {
  enum class Escape {
    none,
    reversible,  // for a text file
    plain,       // harmless on a terminal, with the program's colours left out
    coloured,    // the same with them kept
    json,
  };
  std::string head;
  Escape escape = Escape::none;
  char priority = 0;  // the journal's digit, for a line that does not start with its own `<N>`
};

// For a file. `origin` is a record without text; the result depends on the arguments alone.
Framing file_framing(const Record& origin, config::LogFormat format);

// Appends whole lines to `out` while it stays within `budget` bytes, and says how much of `lines` that
// took. If `at_least_one`, the first line goes in whatever its size. The last needs no newline.
size_t frame(const Framing& framing, std::string_view lines, std::string& out,
             size_t budget = std::string::npos, bool at_least_one = true);

size_t count_lines(std::string_view lines);

}  // namespace kume::logs
