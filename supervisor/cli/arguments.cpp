#include "cli/arguments.h"

#include <unistd.h>

#include "common/environment.h"
#include "os/runtime_dir.h"

namespace kume::cli {

std::string Arguments::config() const {
  const std::string named = config_option.empty() ? std::string(environment("KUME_CONFIG")) : config_option;
  if (!named.empty()) return os::absolute_path(named);
  // A file that has been deleted still names the supervisor that runs it.
  const auto in_use = [](const std::string& file) {
    return ::access(file.c_str(), F_OK) == 0 || os::find_runtime_dir(file);
  };
  const std::string here = os::absolute_path("kume.yaml");
  const std::string system = "/etc/kume/kume.yaml";
  return in_use(here) || !in_use(system) ? here : system;
}

}  // namespace kume::cli
