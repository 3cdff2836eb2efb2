#pragma once

#include <string>

#include "cli/arguments.h"
#include "common/result.h"
#include "control/client.h"

namespace kume::cli {

// The supervisor of the configuration. Where there is none, the error says what has become of the workers.
Result<control::Client> find_supervisor(const Arguments& arguments);

// GETs `target` from it.
Result<std::string> ask(const Arguments& arguments, const std::string& target);
// The same, narrowed to the services that the operands name, if they name any.
Result<std::string> ask_about_services(const Arguments& arguments, std::string target);

}  // namespace kume::cli
