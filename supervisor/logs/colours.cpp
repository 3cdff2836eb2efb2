#include "logs/colours.h"

#include "logs/text.h"

namespace kume::logs {
namespace {

// The length of the colour sequence that `bytes` starts with; 0 if there is none.
size_t colour_length(std::string_view bytes) {
  constexpr size_t kLongest = 80;
  // GCC and grep put the first after each colour, and `tput sgr0` has the second.
  if (bytes.starts_with("\x1b[K") || bytes.starts_with("\x1b(B")) return 3;
  const size_t last = bytes.substr(0, kLongest).find_first_not_of("0123456789;:", 2);
  return bytes.starts_with("\x1b[") && last != bytes.npos && bytes[last] == 'm' ? last + 1 : 0;
}

// Calls `visit` with each stretch of other bytes, and the colour sequence after it, which at the end is
// empty.
template <class Visit>
void split_at_colours(std::string_view bytes, const Visit& visit) {
  for (size_t at = 0; (at = bytes.find('\x1b', at)) != bytes.npos;) {
    const size_t length = colour_length(bytes.substr(at));
    if (length == 0) {
      ++at;
      continue;
    }
    visit(bytes.substr(0, at), bytes.substr(at, length));
    bytes.remove_prefix(at + length);
    at = 0;
  }
  visit(bytes, "");
}

}  // namespace

void append_coloured(std::string& out, std::string_view bytes, bool colour) {
  constexpr std::string_view kReset = "\x1b[0m";
  std::string_view last = kReset;
  split_at_colours(bytes, [&](std::string_view text, std::string_view sequence) {
    append_terminal_safe(out, text);
    if (colour && sequence.ends_with('m')) out += last = sequence;
  });
  if (last != kReset) out += kReset;
}

std::string without_colours(std::string_view bytes) {
  std::string out;
  split_at_colours(bytes, [&](std::string_view text, std::string_view) { out += text; });
  return out;
}

}  // namespace kume::logs
