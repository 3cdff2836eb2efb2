#pragma once

#include <string>

#include "config/load.h"

namespace kume::proxy {

// $KUME_HAPROXY, or else `haproxy` in the PATH or /usr/sbin. Without one, just the name.
std::string find_haproxy(const config::Host& host);

// If any service is proxied, writes HAProxy's files into `dir`, puts the built-in service that runs it first
// in the configuration, and makes the proxied ones depend on it. The files are named after their contents, so
// the service changes exactly when they do, and those of a running proxy are left as they are.
Result<> add_proxy_service(config::Config& config, const config::Host& host, const std::string& dir);

}  // namespace kume::proxy
