#pragma once

#include "import/plan.h"
#include "import/unit_file.h"

namespace kume::importer {

// MemoryMax, CPUQuota and TasksMax, as `resources`.
void set_resources(UnitFile& unit, Service& service);

// ProtectSystem=strict and the paths that it leaves writable, as `sandbox`.
void set_sandbox(UnitFile& unit, Service& service);

}  // namespace kume::importer
