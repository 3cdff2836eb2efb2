#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "api/command.h"
#include "api/log_request.h"
#include "api/monitor.h"
#include "api/status.h"
#include "logs/record.h"

// Writes and reads the JSON of the supervisor's answers. A member that is missing or null, as from another
// version, keeps its default, and one that is not known is ignored.
namespace kume::api {

// `full` is for /api/status; see status.h.
std::string status_json(const Status& status, bool full);
// Its text is made safe for a terminal.
Result<Status> parse_status(std::string_view json);

std::string progress_json(std::string_view line);
std::string outcome_json(const Outcome& outcome);
Result<std::variant<std::string, Outcome>> parse_progress_or_outcome(std::string_view json);

std::string log_dirs_json(const std::vector<LogDir>& dirs);
Result<std::vector<LogDir>> parse_log_dirs(std::string_view json);

std::string monitor_settings_json(const MonitorSettings& settings);
Result<MonitorSettings> parse_monitor_settings(std::string_view json);

// Reads what logs::render_json wrote.
Result<logs::Record> parse_record(std::string_view json);

// One string of an object, such as "error".
Result<std::string> parse_string_field(std::string_view json, std::string_view name);

}  // namespace kume::api
