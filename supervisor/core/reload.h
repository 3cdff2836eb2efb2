#pragma once

#include "core/plan.h"

// Applying a new configuration: all of it, or none.
namespace kume::core {

struct Difference : ServiceChange {
  config::Service spec;  // the new one; the old one if it is removed
  int rank = 0;
  int generation = 0;  // the caller's to fill in, where `needs_generation`

  bool needs_generation() const { return starts || replaced; }
};

// One for each service, old or new. `outdated` is as in event::ConfigLoaded.
std::vector<Difference> compare(const Services& services, const std::vector<config::Service>& specs,
                                const std::set<std::string>& outdated);

// A running service that would no longer be behind the proxy, on the same address. The proxy's idle clients
// would be left with no worker, so that is refused.
const Difference* find_leaving_proxy(const Services& services, const std::vector<Difference>& differences);

// Whatever may fail comes first, and is undone if anything does. Last comes whatever cannot be taken back.
std::vector<Step> reload_steps(const Services& services, const std::vector<Difference>& differences);

}  // namespace kume::core
