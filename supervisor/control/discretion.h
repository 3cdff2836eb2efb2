#pragma once

#include <string>

#include "logs/event.h"

// What a client without the token is told: the cause of a failure, but nothing that may quote a command,
// the environment or the configuration.
namespace kume::control {

// Of a sentence that may end with the reason for a worker's exit.
std::string for_anyone(std::string sentence);
logs::Event for_anyone(logs::Event event);

}  // namespace kume::control
