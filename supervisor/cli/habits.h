#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/verbs.h"
#include "common/result.h"

// What people type who come from PM2, supervisorctl or overmind. It works where the meaning is certain, and
// otherwise gets advice that names our command.
namespace kume::cli {

// Our words for another tool's command, with ours first. Empty if there are none.
std::vector<std::string> synonym_of(std::string_view command);
// Empty if there is none.
std::string_view advice_for(std::string_view command);

// Turns the operand `all` into our way of saying so, and refuses the operands that only another tool takes.
Result<> translate_operands(const Verb& verb, Arguments& arguments);

}  // namespace kume::cli
