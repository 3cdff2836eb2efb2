#pragma once

#include <string>
#include <vector>

#include "common/result.h"

// Asking systemd: the system's manager for root, and the user's own for everyone else.
namespace kume::cli {

// `systemctl`, with --user if that applies.
std::string systemctl_name();
// Gives what it printed; if it fails, the error does.
Result<std::string> systemctl(std::vector<std::string> arguments);
// Empty if systemd cannot be asked.
std::string unit_property(const std::string& unit, const std::string& property);

// Has systemd start the user's manager at boot, and not only at a login. False if it did so already.
Result<bool> enable_lingering(const std::string& user);

std::string user_runtime_dir();

}  // namespace kume::cli
