#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "import/plan.h"

// How PM2 turns an app's script into a command.
namespace kume::importer {

// `args` or `node_args` given as one string.
std::vector<std::string> split_pm2_arguments(std::string_view text);

struct Launch {
  std::string interpreter;  // empty if the script is run directly
  std::string script;       // relative ones start at the app's directory
};

// `interpreter` is the app's own setting, or empty. What had to be guessed is noted in `service`.
Launch choose_launch(std::string script, std::string interpreter, const std::string& dir, Service& service);

}  // namespace kume::importer
