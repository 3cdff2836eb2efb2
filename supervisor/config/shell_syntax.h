#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/templates.h"

// Finds text that a shell would expand, but that reaches the program as it is typed. Scripts and passwords
// hold such text on purpose, so each result is the text of a warning, never of an error.
namespace kume::config {

inline constexpr std::string_view kDoubleTheDollar = "write $$ for the dollar sign";

// In a template that is one value. It may be a secret, so no warning quotes more than a variable's name.
// `escape` tells how to keep a dollar sign as text.
std::vector<std::string> shell_syntax_in_value(std::string_view text, const Lookup& lookup,
                                               std::string_view escape = kDoubleTheDollar);

// In a command that runs without a shell. Scripts that it gives to `sh -c`, awk and the like are skipped.
std::vector<std::string> shell_syntax_in_command(const Command& command, const Lookup& lookup);

}  // namespace kume::config
