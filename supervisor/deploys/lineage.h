#pragma once

#include <map>
#include <optional>

#include "deploys/history.h"

namespace kume::deploys {

// What the history says of the releases behind one link.
struct Lineage {
  std::vector<std::string> passed;             // the latest comes last
  std::map<std::string, std::string> refused;  // with the reasons
  std::optional<Entry> unfinished;             // a deploy or a rollback that has started, and has no outcome

  // The latest that has passed and still exists, apart from this one; empty if there is none.
  std::string latest_but(const std::string& dir) const;
};

// By the links' paths.
std::map<std::string, Lineage> lineages(const History& history);

}  // namespace kume::deploys
