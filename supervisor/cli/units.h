#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

#include "common/result.h"
#include "config/spec.h"

// The systemd units that `startup` writes: system units for root, and user units for everyone else.
namespace kume::cli {

struct Unit {
  std::string name;
  std::string config;
  config::Environment environment;
  unsigned umask = 0;
  rlimit open_files{};
  std::string run_file;  // the content of `config`, if `run` made that; it does not outlast a boot
};

// `label` makes it readable, and the configuration unique.
std::string unit_name(const std::string& label, const std::string& config);
// The names of those that are installed. A label of `*`, or an empty configuration, stands for any.
std::vector<std::string> installed_units(const std::string& label, const std::string& config);

// Writes its files, and gives the path of the unit's own.
Result<std::string> install_unit(const Unit& unit);
// Deletes them. With `until_reboot` they first go to systemd's runtime directory, since a running unit that
// loses its file also loses the settings by which it stops in order.
Result<> remove_unit(const std::string& name, bool until_reboot);

}  // namespace kume::cli
