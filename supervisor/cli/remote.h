#pragma once

#include <string>

#include "api/client.h"
#include "cli/arguments.h"
#include "common/result.h"

namespace kume::cli {

// The supervisor of the configuration. Where there is none, the error says what has become of the workers.
api::ClientResult<api::Client> find_supervisor(const Arguments& arguments);

// GETs `target` from it.
api::ClientResult<std::string> get(const Arguments& arguments, const std::string& target);
// The same, narrowed to the services that the operands name, if they name any.
api::ClientResult<std::string> get_for_services(const Arguments& arguments, std::string target);

}  // namespace kume::cli
