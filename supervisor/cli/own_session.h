#pragma once

#include "common/result.h"

namespace kume::cli {

// Forks, and returns in the child alone, which has a session of its own and no descriptor but its standard
// three. Those that were a terminal are a new pseudo-terminal, so a program that goes on to run as another
// user can neither type into the caller's terminal nor read it afterwards. The parent passes on bytes,
// signals and the window's size, and then exits with the child's status.
Result<> continue_in_own_session();

}  // namespace kume::cli
