#pragma once

#include <string>
#include <string_view>

#include "cli/verbs.h"

namespace kume::cli {

std::string usage_line(const Verb& verb);
std::string help_text(const Verb& verb);
// Says that there is no such command, and which was probably meant.
ExitStatus unknown_verb(std::string_view name);

}  // namespace kume::cli
