#pragma once

#include <string>

#include "api/monitor.h"
#include "common/fd.h"
#include "common/result.h"

// What the monitor does with its supervisor's rights, before it reads anything from the network.
namespace kume::monitor {

// Ends the previous monitor, and gives the lock that says that we are in charge; an empty one if a signal has
// come meanwhile.
Result<Fd> replace_previous_monitor(const std::string& runtime_dir, const Fd& signals);

// Makes STATE_DIR/monitor/data, and enters it. It is the monitor's user's, but the directory above is closed
// to that user, whom other programs may share.
Result<> enter_data_dir(const std::string& state_dir, const api::MonitorSettings& settings);

// Changes to the monitor's user, gives up every capability, and keeps other processes out of our memory.
Result<> drop_privileges(const api::MonitorSettings& settings);

}  // namespace kume::monitor
