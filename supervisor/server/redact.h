#pragma once

#include <string>

#include "api/status.h"
#include "logs/record.h"

// What a client without the token is told: nothing that may quote a command, the environment or the
// configuration.
namespace kume::server {

// Puts each public reason and note in the place of the full one.
void redact(api::Status& status);

// The event's public message. For one without, as from Kume 0.1.1, its kind decides whether its text is
// shown.
std::string redacted_message(const logs::Record& event);

}  // namespace kume::server
