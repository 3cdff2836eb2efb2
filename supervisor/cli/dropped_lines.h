#pragma once

#include <vector>

#include "api/log_request.h"
#include "cli/arguments.h"

namespace kume::cli {

// Reports the lines that a running supervisor could not write for the services that `arguments` name, so
// that an empty log is not taken for a quiet service.
void explain_dropped_lines(const Arguments& arguments, const std::vector<api::LogDir>& dirs);

}  // namespace kume::cli
