#pragma once

#include <string>
#include <vector>

#include "api/client.h"
#include "cli/arguments.h"

namespace kume::cli {

// The configuration that a command on these services, or globs, is meant for. A name that several
// clusters have is an error. See docs/reference/commands.md.
api::ClientResult<std::string> config_with(const Arguments& arguments, const std::vector<std::string>& globs);

// Puts that configuration, or the error, into `arguments`.
void choose_cluster(Arguments& arguments, const std::vector<std::string>& globs);

// None if the file has errors.
std::vector<std::string> names_in_file(const std::string& config);

// The services of a configuration: its supervisor's, or if that does not answer, the file's.
std::vector<std::string> services_of(const std::string& config);

}  // namespace kume::cli
