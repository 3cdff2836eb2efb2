#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/result.h"
#include "control/backend.h"
#include "control/log_request.h"
#include "logs/record.h"

// The JSON that travels between a client and the supervisor, in both directions. See docs/api.md.
namespace kume::control {

std::string verb_name(Command::Verb verb);
std::optional<Command::Verb> find_verb(std::string_view name);

std::string command_json(const Command& command);
Result<Command> parse_command(Command::Verb verb, std::string_view json);

std::string progress_json(std::string_view line);
std::string outcome_json(const Outcome& outcome);
Result<std::variant<std::string, Outcome>> parse_progress_or_outcome(std::string_view json);

std::string log_places_json(const std::vector<LogPlace>& places);
Result<std::vector<LogPlace>> parse_log_places(std::string_view json);

// Reads what logs::render_json wrote.
Result<logs::Record> parse_record(std::string_view json);

// One string of an object, such as "error".
Result<std::string> parse_string_field(std::string_view json, std::string_view name);

}  // namespace kume::control
