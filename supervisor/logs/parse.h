#pragma once

#include <string>
#include <string_view>

#include "logs/record.h"

namespace kume::logs {

// Reads a line of the service's log ("" for the events). The format may have changed from one line to
// the next, so each is judged alone: whatever is neither our text nor our JSON is raw. The text format spells
// out control characters; with `exact`, the record has the bytes that they stand for.
Record parse_line(const std::string& service, std::string_view line, bool exact = false);

// Whether it is one JSON object, which can stand as it is inside another on a terminal.
bool is_json_object(std::string_view text);

}  // namespace kume::logs
