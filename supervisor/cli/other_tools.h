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
// For another tool's command or option. Empty if there is none.
std::string_view advice_for(std::string_view command);

// Outside any project, `all` is everything that the caller started with `run`, as under PM2. This gives the
// arguments for each of those clusters, or none if that is not what was typed.
Result<std::vector<Arguments>> for_each_run(const Verb& verb, const Arguments& arguments);

// Turns the operand `all` into our way of saying so, and refuses the operands that only another tool takes.
Result<> translate_operands(const Verb& verb, Arguments& arguments);

}  // namespace kume::cli
