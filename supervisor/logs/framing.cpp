#include "logs/framing.h"

#include <algorithm>

#include "logs/colours.h"
#include "logs/text.h"
#include "logs/timestamp.h"

namespace kume::logs {
namespace {

constexpr std::string_view kJsonEnd = "\"}";

void append_priority(std::string& out, std::string_view& line, char usual) {
  const bool own = line.size() >= 3 && line[0] == '<' && line[1] >= '0' && line[1] <= '7' && line[2] == '>';
  out += {'<', own ? line[1] : usual, '>'};
  if (own) line.remove_prefix(3);
}

void append_line(const Framing& framing, std::string_view line, bool plain, std::string& out) {
  if (framing.priority != 0) append_priority(out, line, framing.priority);
  out += framing.head;
  const std::string_view text = line.substr(0, line.size() - line.ends_with('\r'));
  if (plain) {
    out += line;
  } else if (framing.escape == Framing::Escape::json) {
    append_json_escaped(out, line);
  } else if (framing.escape == Framing::Escape::reversible) {
    append_reversibly_escaped(out, text);
  } else {
    append_coloured(out, text, framing.escape == Framing::Escape::coloured);
  }
  if (framing.escape == Framing::Escape::json) {
    out += '"';
    append_nested_json(out, line);
    out += '}';
  }
  out += '\n';
}

}  // namespace

Framing file_framing(const Record& origin, config::LogFormat format) {
  if (format == config::LogFormat::raw) return {};
  if (format == config::LogFormat::text) {
    return {stamp(*origin.time) + ' ' + label(origin, false), Framing::Escape::reversible};
  }
  std::string head = render_json(origin);  // the text is its last member
  head.resize(head.size() - kJsonEnd.size());
  return {std::move(head), Framing::Escape::json};
}

size_t frame(const Framing& framing, std::string_view lines, std::string& out, size_t budget,
             bool at_least_one) {
  const bool verbatim = framing.escape == Framing::Escape::none;
  size_t taken = 0;
  while (taken < lines.size()) {
    const std::string_view rest = lines.substr(taken);
    // For most lines, one pass both finds the end and shows that nothing needs escaping.
    const size_t plain = verbatim ? 0 : plain_length(rest, framing.escape == Framing::Escape::json);
    const std::string_view line = rest.substr(0, rest.find('\n', plain));
    const size_t before = out.size();
    append_line(framing, line, verbatim || plain == line.size(), out);
    if (out.size() > budget && (taken > 0 || !at_least_one)) {
      out.resize(before);
      break;
    }
    taken += std::min(line.size() + 1, rest.size());
  }
  return taken;
}

size_t count_lines(std::string_view lines) {
  size_t count = 0;
  for (size_t at = 0; at < lines.size(); ++count) at = std::min(lines.find('\n', at), lines.size()) + 1;
  return count;
}

}  // namespace kume::logs
