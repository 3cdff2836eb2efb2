#pragma once

#include <vector>

#include "cli/arguments.h"
#include "control/log_request.h"

namespace kume::cli {

// Tells of the lines that a running supervisor could not write for the services that `arguments` name, so
// that an empty log is not taken for a quiet service.
void tell_of_dropped_lines(const Arguments& arguments, const std::vector<control::LogPlace>& places);

}  // namespace kume::cli
