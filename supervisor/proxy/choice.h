#pragma once

#include <functional>
#include <span>
#include <string>

#include "config/spec.h"

namespace kume::proxy {

struct Choice {
  std::string reason;         // as in "is a Go program"; empty if it is not a case for the proxy
  bool takes_socket = false;  // it shows signs of socket activation, and so could also run without
};

// Whether `pass: auto` means the proxy for this program.
//
// It does for a server that can't load the preloaded library, unless it may start another program that does.
// `program` is the file that `arguments[0]` leads to, which is read. `is_program` tells whether a word names
// an executable.
Choice choose(const std::string& program, std::span<const std::string> arguments,
              const config::Process& process, const std::function<bool(const std::string&)>& is_program);

// Whether a proxied worker of this program gets its port by socket activation, and does not bind it.
bool passes_port(const std::string& program, std::span<const std::string> arguments,
                 const config::Process& process);

}  // namespace kume::proxy
