#pragma once

#include "api/command.h"
#include "api/status.h"
#include "core/services.h"

// What the lifecycle's causes and outcomes are called when people read them.
namespace kume::runtime {

// Fills in the kind, the code or signal, and the four forms of the reason.
api::ExitInfo describe(const core::Ending& how);
// The likely cause and the way out, or empty.
std::string hint_of(const core::Exit& exit);

class Releases;

api::Outcome describe(const core::Outcome& outcome, const core::Services& services, const Releases& releases);
// A failure's worker's last lines come with it.
api::Outcome describe(const std::vector<core::Failure>& failures, const core::Services& services);

// One line, without hints or what followed.
std::string reason_of(const core::Failure& failure, const core::Services& services);
// How its new release has answered; empty for a service that is not known to speak HTTP.
std::string describe_evidence(const core::Service& service, const Releases& releases);
// "releases/42, commit 1a2b3c4".
std::string release_name(const std::string& link, const std::string& dir, const std::string& commit);

// "1 worker", "2 workers".
std::string counted(int count, std::string_view noun);

}  // namespace kume::runtime
