#pragma once

#include <span>
#include <string>

#include "config/load.h"

namespace kume::proxy {

// $KUME_HAPROXY, or else `haproxy` in the PATH or /usr/sbin. Without one, just the name.
std::string find_haproxy(const config::Host& host);

Result<> check_haproxy(const std::string& program);

// Writes what HAProxy needs for these services into `dir`, and gives the name of its configuration file. The
// files are named after their contents, so those of a running proxy are left as they are.
Result<std::string> write_files(std::span<const config::Service> services, const config::Host& host,
                                const std::string& dir);

// If any service is proxied, writes the files, puts the built-in service that runs HAProxy first in the
// configuration, and makes the proxied ones depend on it. That service changes exactly when the files do.
Result<> add_proxy_service(config::Config& config, const config::Host& host, const std::string& dir);

}  // namespace kume::proxy
