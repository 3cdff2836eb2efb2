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

api::Outcome describe(const core::Outcome& outcome, const core::Services& services);
// A failure's worker's last lines come with it.
api::Outcome describe(const std::vector<core::Failure>& failures, const core::Services& services);

// "1 worker", "2 workers".
std::string counted(int count, std::string_view noun);

}  // namespace kume::runtime
