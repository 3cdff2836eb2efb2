#pragma once

#include <cstddef>

#include "common/clock.h"
#include "os/ledger.h"
#include "os/site.h"

// Cleaning up when there is no state to take over.
namespace kume::daemon {

// Ends every process that the ledger names or that carries one of its tags: SIGTERM, then SIGKILL once
// `patience` is over. It empties the ledger, and returns how many there were.
size_t stop_leftovers(os::Ledger& ledger, Duration patience);

// SIGKILL for the site's keeper, if there is one.
void kill_keeper(const os::Site& site);

}  // namespace kume::daemon
