#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/clock.h"

namespace kume::logs {

inline constexpr size_t kStampLength = 27;

// `2027-01-02T06:55:23.123456Z`, as files hold it.
std::string stamp(WallTime time);
std::optional<WallTime> parse_stamp(std::string_view text);

// `2027-01-02 09:55:23.123`, in local time.
std::string local_stamp(WallTime time);

}  // namespace kume::logs
