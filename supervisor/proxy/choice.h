#pragma once

#include <functional>
#include <span>
#include <string>

#include "config/spec.h"

namespace kume::proxy {

// Why `pass: auto` means the proxy for this program, as in "is a Go program"; empty if it does not.
//
// It does for a program that can't load the preloaded library, unless there is a sign that it works without:
// it may take its socket by activation, or start another program that does load the library. `program` is the
// file that `arguments[0]` leads to, which is read. `is_program` tells whether a word names an executable.
std::string reason_to_proxy(const std::string& program, std::span<const std::string> arguments,
                            const config::Process& process,
                            const std::function<bool(const std::string&)>& is_program);

}  // namespace kume::proxy
