#pragma once

#include <string>
#include <vector>

#include "core/plan.h"

// Applying a new configuration: all of it, or none.
namespace kume::core {

// What the new configuration means for one service.
struct Difference {
  config::Service spec;  // the new one; the old one if it is removed
  int rank = 0;
  bool added = false;
  bool removed = false;
  bool replaced = false;  // its workers run something else
  bool rescaled = false;
  bool retuned = false;  // settings that apply to running workers
  bool starts = false;   // added, or `autostart` was switched on, or a service that starts needs it
  bool stops = false;    // `autostart` was switched off
  int generation = 0;    // the caller's to fill in, where `needs_release`

  bool needs_release() const { return starts || replaced; }
  bool is_change() const { return added || removed || replaced || rescaled || retuned || starts || stops; }
};

// One for each service, old or new. `is_outdated` says whether a running service's workers differ from
// those that the spec would give.
std::vector<Difference> compare(const Cluster& cluster, const std::vector<config::Service>& services,
                                const std::function<bool(const config::Service&)>& is_outdated);

// "web: replace its workers, scale to 4", or empty.
std::string describe(const Difference& difference);

// Whatever may fail comes first and is undone if anything does. Last comes whatever cannot
// be taken back.
std::vector<Step> reload_steps(const Cluster& cluster, const std::vector<Difference>& differences);

}  // namespace kume::core
