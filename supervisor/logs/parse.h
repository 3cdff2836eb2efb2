#pragma once

#include <string>
#include <string_view>

#include "logs/record.h"

namespace kume::logs {

// Reads a line of the service's log ("" for the events). The format may have changed from one line to
// the next, so each is judged alone: whatever is neither our text nor our JSON is raw.
Record parse_line(const std::string& service, std::string_view line);

}  // namespace kume::logs
