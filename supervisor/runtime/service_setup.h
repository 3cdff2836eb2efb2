#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/process/release.h"

namespace kume::runtime {

// What a supervisor starts a service's workers from. With it, `exec` sets a process up by the same code.
struct ServiceSetup {
  config::Service spec;
  std::optional<Release> release;  // the one in service; none before the first start
  HostInfo host;                   // without its runtime directory
  unsigned umask = 0;              // the supervisor's
  bool has_variables = false;      // if not, every environment in it is empty
};

// Variables may be secrets, so they are left out unless `with_variables`.
std::string encode_setup(const config::Service& spec, const Release* release, const HostInfo& host,
                         bool with_variables);
Result<ServiceSetup> decode_setup(std::string_view json);

}  // namespace kume::runtime
