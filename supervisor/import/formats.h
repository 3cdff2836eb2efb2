#pragma once

#include "config/source.h"
#include "import/plan.h"

// The importers. A source's path is absolute.
namespace kume::importer {

Result<Plan> from_supervisord(config::Source source);
Result<Plan> from_procfile(const config::Source& source);

enum class Syntax { json, yaml, javascript };
Result<Plan> from_pm2(const config::Source& source, Syntax syntax);

}  // namespace kume::importer
