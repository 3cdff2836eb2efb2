#pragma once

#include <span>

#include "lending/lease.h"
#include "preload/layout.h"

namespace kume::lending {

// Frees the entries of connections that no process holds any more, and judges the rest.
Lease::Drain survey(preload::Ledger& ledger, std::span<const preload::Ledger::Listener> listeners);

}  // namespace kume::lending
