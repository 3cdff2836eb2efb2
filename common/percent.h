#pragma once

#include <optional>
#include <string>
#include <string_view>

// The %XX escapes of URLs.
namespace kume {

// Escapes blanks, control characters, bytes beyond ASCII, and those of `reserved`.
std::string percent_encode(std::string_view text, std::string_view reserved = {});

// Nothing if a `%` lacks its two digits.
std::optional<std::string> percent_decode(std::string_view text);

}  // namespace kume
