#pragma once

#include "import/pm2_app.h"

namespace kume::importer {

// Carries over how PM2 looks after an app: its restarts, readiness, stopping and logs.
void set_policy(App& app, Service& service);

}  // namespace kume::importer
