#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "config/spec.h"

// The ${VAR} syntax, and the splitting of a command into words.
namespace kume::config {

// Gives a variable's value, or null if it is not set.
using Lookup = std::function<const std::string*(const std::string& name)>;

// The variable's value in the first of `sources` that has it, or null.
const std::string* find_variable(const std::string& name, std::initializer_list<const Environment*> sources);

bool is_variable_name(std::string_view name);

// Expands `$$`, `${NAME}` and `${NAME:-default}`. Any other `$` is itself.
Result<std::string> substitute(std::string_view text, const Lookup& lookup);

// The template that expands to exactly `text`.
std::string literal(std::string_view text);

// The position of a special character that was not quoted, and was passed on to the program as it is.
struct Unquoted {
  size_t word;
  size_t offset;
};

// Splits a template as a shell would, and refuses what only a shell can do. Outside quotes, the value of
// ${NAME} is split at blanks, and that is all; in that of ${NAME:split}, quotes and backslashes count too.
// `unquoted` gets each `$`, `~`, `*` and `%` that may have been meant for something else to expand.
Result<std::vector<std::string>> split_command(std::string_view line, const Lookup& lookup,
                                               std::vector<Unquoted>* unquoted = nullptr);

}  // namespace kume::config
