#pragma once

#include "core/cluster.h"
#include "deploys/history.h"
#include "runtime/releases.h"

// What the history records of the lifecycle's outcomes.
namespace kume::runtime {

// A deploy or a rollback that moves a link is one entry, which lacks its `from`.
deploys::Entry entry_of_move(const core::Outcome& outcome, const core::Services& services);

// Any other command has one for each release and outcome. An entry has no `dir` if its release could not even
// be prepared: that is wherever its link leads.
deploys::History entries_of(const core::Outcome& outcome, const core::Services& services,
                            const Releases& releases);

// For a release that has failed on probation.
deploys::History entries_of(const std::string& service, const core::report::RolloutFailed& failed,
                            const core::Services& services, const Releases& releases);

}  // namespace kume::runtime
