#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Small operations on text that the parsers share.
namespace kume::config {

inline constexpr std::string_view kBlanks = " \t\r\n";
inline constexpr std::string_view kNoBreakSpace = "\u00a0";

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);  // ASCII letters only
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& items, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// The whole of `text` as a number. A leading zero does not change the base.
std::optional<int64_t> to_integer(std::string_view text, int base = 10);

// The candidate that `word` is most likely a typo for; empty if none is close.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);
// `; did you mean "NEAREST"?`, or `otherwise`.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates,
                       std::string_view otherwise = "");

// In double quotes, and cut short if long.
std::string quote(std::string_view text);
// With control characters and stray bytes spelled out, so that it is one line and cannot drive a terminal.
std::string printable(std::string_view text);

}  // namespace kume::config
