#pragma once

#include <string>
#include <vector>

#include "common/result.h"

// The globs of the `watch` key.
namespace kume::config {

// `*.{js,ts}` gives `*.js` and `*.ts`.
Result<std::vector<std::string>> expand_braces(const std::string& glob);

Result<> check_glob(const std::string& glob);

}  // namespace kume::config
