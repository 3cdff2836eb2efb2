#pragma once

#include "keeper/records.h"

namespace kume::runtime {

// Turns the records of Kume 0.1.1 into those of format 2.
Result<keeper::Records> migrate_from_format_1(keeper::Records old);

}  // namespace kume::runtime
