#pragma once

#include <string>
#include <vector>

#include "common/result.h"

// Choosing services by name or glob.
namespace kume::control {

bool matches(const std::string& glob, const std::string& name);

// No globs choose every name.
bool chosen(const std::vector<std::string>& globs, const std::string& name);

// An error for the first glob that chooses none of the names.
Result<> check_choice(const std::vector<std::string>& globs, const std::vector<std::string>& names);

}  // namespace kume::control
