#include "logs/tail.h"

#include <algorithm>
#include <cstring>

#include "logs/text.h"

namespace kume::logs {

void Tail::add(std::string_view lines) {
  constexpr size_t kLength = 400;
  if (lines.empty()) return;
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  const auto old = std::ssize(lines_);
  for (size_t count = 0; count < kLines; ++count) {
    const auto* newline = static_cast<const char*>(::memrchr(lines.data(), '\n', lines.size()));
    std::string_view line(newline == nullptr ? lines.begin() : newline + 1, lines.end());
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines_.emplace_back(line.substr(0, whole_characters(line, kLength)));
    if (line.size() > kLength) lines_.back() += "...";
    if (newline == nullptr) break;
    lines = {lines.begin(), newline};
  }
  std::reverse(lines_.begin() + old, lines_.end());
  if (lines_.size() > kLines) lines_.erase(lines_.begin(), lines_.end() - kLines);
}

}  // namespace kume::logs
