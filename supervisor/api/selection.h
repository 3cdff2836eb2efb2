#pragma once

#include <string>
#include <vector>

#include "common/result.h"

// Choosing services by name or glob.
namespace kume::api {

bool matches(const std::string& glob, const std::string& name);

// No globs choose every name.
bool is_selected(const std::vector<std::string>& globs, const std::string& name);

// An error for the first glob that chooses none of the names.
Result<> check_selection(const std::vector<std::string>& globs, const std::vector<std::string>& names);

}  // namespace kume::api
