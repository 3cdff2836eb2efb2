#include "cli/arguments.h"

#include "common/environment.h"
#include "common/file.h"
#include "os/runtime_dir.h"

namespace kume::cli {

bool is_in_use(const std::string& config) { return path_exists(config) || os::find_runtime_dir(config); }

std::string Arguments::config() const {
  if (!lookup_error.empty()) return "";
  const std::string named = config_option.empty() ? std::string(environment("KUME_CONFIG")) : config_option;
  if (!named.empty()) return os::absolute_path(named);
  std::string here = os::absolute_path("kume.yaml");
  if (is_in_use(here)) return here;
  if (std::string procfile = os::absolute_path("Procfile");
      path_exists(procfile) && os::find_runtime_dir(procfile))
    return procfile;
  return is_in_use(kSystemConfig) ? kSystemConfig : here;
}

bool Arguments::names_config() const { return !config_option.empty() || !environment("KUME_CONFIG").empty(); }

}  // namespace kume::cli
