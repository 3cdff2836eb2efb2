#pragma once

#include <span>
#include <string>

#include "config/spec.h"

namespace kume::preloader {

// Whether a command names one of its listeners' ports or paths, and so means to bind it. Such a program is
// not offered socket activation too, since many then drop the other sockets that they were told to open.
bool names_a_listener(std::span<const std::string> arguments, const config::Process& process);

}  // namespace kume::preloader
