#pragma once

#include "daemon/workers.h"

namespace kume::daemon {

// Writes the event for a Report or a Spawn that has been carried out.
void announce(Context& context, const Workers& workers, const core::Action& action);

}  // namespace kume::daemon
