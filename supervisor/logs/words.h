#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

// How enumerations are spelled in the files.
namespace kume::logs {

inline constexpr std::array<std::string_view, 3> kLevelWords = {"info", "warning", "error"};
inline constexpr std::array<std::string_view, 3> kStreamWords = {"out", "err", "kume"};

template <class Enum, size_t Count>
std::optional<Enum> from_word(const std::array<std::string_view, Count>& words, std::string_view word) {
  const auto found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) return std::nullopt;
  return static_cast<Enum>(found - words.begin());
}

}  // namespace kume::logs
