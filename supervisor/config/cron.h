#pragma once

#include <optional>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"

namespace kume::config {

// The first time after `after` that the expression names, in local time. An error if the expression is
// not valid or names no date that exists.
Result<WallTime> next_run(std::string_view expression, WallTime after);

}  // namespace kume::config
