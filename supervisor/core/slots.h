#pragma once

#include "core/service.h"

namespace kume::core {

// Compares the service's slots with what is wanted, and starts, promotes and retires workers to match.
void reconcile(Service& service, TimePoint now);
// When to reconcile it again, if nothing happens before.
std::optional<TimePoint> deadline_of(const Service& service);

}  // namespace kume::core
