#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace kume::net {

using Parameters = std::multimap<std::string, std::string>;

// What a request asks for, decoded.
struct Target {
  std::string path;
  Parameters parameters;
};

// Nothing if an escape is broken. Characters that a client should have escaped stand for themselves.
std::optional<Target> parse_target(std::string_view text);
// The reverse.
std::string target_text(const Target& target);

}  // namespace kume::net
