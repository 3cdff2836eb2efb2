#pragma once

#include <string>
#include <vector>

#include "runtime/process/host.h"

// What a configuration still needs after it has been read, if it has programs that call for the proxy. Each
// of these may hang on a filesystem.
namespace kume::runtime {

// Turns `pass: auto` into `pass: proxy` where the program needs that, and adds a warning that says so.
void choose_passes(config::Config& config, const HostInfo& host, std::vector<std::string>& warnings);

// What keeps the proxy from serving these services: a missing HAProxy, or certificates that can't be used.
Result<> check_proxy(const config::Config& config, const HostInfo& host);

}  // namespace kume::runtime
