#pragma once

#include "config/source.h"
#include "import/plan.h"

// The importers. A source's path is absolute.
namespace kume::importer {

Result<Plan> from_supervisord(config::Source source);
Result<Plan> from_procfile(const config::Source& source);
Result<Plan> from_systemd(const config::Source& source);

enum class Syntax { json, yaml, javascript };
// `env` is as PM2's --env, or empty.
Result<Plan> from_pm2(const config::Source& source, Syntax syntax, const std::string& env = "");

// Empty if nothing in the directory is recognised.
Result<Plan> from_recipes(const std::string& dir);

}  // namespace kume::importer
