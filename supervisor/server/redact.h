#pragma once

#include <string>

#include "api/status.h"
#include "logs/record.h"

// What a client without the token is told: nothing that may quote a command, the environment or the
// configuration.
namespace kume::server {

// Puts each public reason and note in the place of the full one.
void redact(api::Status& status);

// The text for an event that came without a public message, such as one read from the log file.
std::string redacted_message(const logs::Record& event);

}  // namespace kume::server
