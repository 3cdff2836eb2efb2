#include "config/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "config/source.h"

namespace kume::config {
namespace {

constexpr size_t kLongestCompared = 64;

// Edits from one word to the other, where swapping two neighbours is one edit.
size_t distance(std::string_view a, std::string_view b) {
  std::array<std::array<uint8_t, kLongestCompared + 1>, kLongestCompared + 1> cost;
  for (size_t i = 0; i <= a.size(); ++i) cost[i][0] = i;
  for (size_t j = 0; j <= b.size(); ++j) cost[0][j] = j;
  for (size_t i = 1; i <= a.size(); ++i) {
    for (size_t j = 1; j <= b.size(); ++j) {
      int best =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = std::min(best, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = best;
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string lower(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& items, std::string_view separator) {
  std::string joined;
  for (const std::string& item : items) {
    if (&item != items.data()) joined += separator;
    joined += item;
  }
  return joined;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    replaced.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return replaced.append(text);
}

std::optional<int64_t> to_integer(std::string_view text, int base) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number, base);
  if (failure != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  if (word.size() > kLongestCompared) return "";
  const std::string typed = lower(word);
  size_t least = std::clamp<size_t>(word.size() / 3, 1, 3) + 1;
  std::string best;
  for (const std::string& candidate : candidates) {
    const size_t longer = std::max(candidate.size(), word.size());
    if (longer > kLongestCompared || longer - std::min(candidate.size(), word.size()) >= least) continue;
    if (const size_t edits = distance(typed, lower(candidate)); edits < least && edits < longer) {
      least = edits;
      best = candidate;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates,
                       std::string_view otherwise) {
  const std::string best = nearest(word, candidates);
  return best.empty() ? std::string(otherwise) : "; did you mean " + quote(best) + "?";
}

std::string quote(std::string_view text) {
  size_t keep = 80;
  if (text.size() <= keep) return fmt::format("\"{}\"", text);
  while (keep > 0 && (text[keep] & 0xC0) == 0x80) --keep;  // not inside a character
  return fmt::format("\"{}...\"", text.substr(0, keep));
}

std::string printable(std::string_view text) {
  std::string shown;
  size_t stray = find_non_text(text).value_or(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (i > stray) stray = i + find_non_text(text.substr(i)).value_or(text.size());
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == '\n') {
      shown += "\\n";
    } else if (byte < 0x20 || byte == 0x7F || i == stray) {
      shown += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xC2 && next >= 0x80 && next <= 0xA0) {  // C1 controls, and the no-break space
      shown += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace kume::config
