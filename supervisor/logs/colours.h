#pragma once

#include <string>
#include <string_view>

// The escape sequences with which programs colour their output.
namespace kume::logs {

// As `append_terminal_safe`, but colours are not spelled out. They are kept if `colour`, and then end with
// the text; otherwise they are left out.
void append_coloured(std::string& out, std::string_view bytes, bool colour);

// Every other byte stays.
std::string without_colours(std::string_view bytes);

}  // namespace kume::logs
