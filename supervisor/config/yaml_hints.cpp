#include "config/yaml_hints.h"

#include <yaml-cpp/exceptions.h>

#include "config/text.h"

namespace kume::config {

bool check_pasted_spaces(const Source& source, Problems& problems) {
  if (source.text.find(kNoBreakSpace) == std::string::npos) return true;
  for (const std::string_view line : split(source.text, '\n')) {
    const size_t colon = line.find_first_of(":#\"'");
    if (colon == std::string_view::npos || line[colon] != ':') continue;
    for (const size_t at : {line.find_first_not_of(' '), colon + 1}) {
      if (!line.substr(at).starts_with(kNoBreakSpace)) continue;
      problems.add({&source, line.data() - source.text.data() + at},
                   "this is a no-break space, as text pasted from a page has; type a plain one");
      return false;
    }
  }
  return true;
}

bool check_yaml_text(const Source& source, Problems& problems) {
  if (!check_pasted_spaces(source, problems)) return false;
  size_t open_brackets = 0;
  for (size_t at = 0; at < source.text.size(); ++at) {
    const char c = source.text[at];
    // YAML forbids these, and yaml-cpp takes one of them for the end of the file.
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      problems.report({&source, at}, "remove the control character {}", c);
      return false;
    }
    if ((c == ']' || c == '}') && open_brackets > 0) --open_brackets;
    // yaml-cpp buffers all that brackets hold before its first event, so the parser's depth check would come
    // too late. Some brackets may be in strings, hence the margin.
    if ((c == '[' || c == '{') && ++open_brackets > 1000 * kMaxDepth) {
      problems.report({&source, at}, "nested deeper than the limit of {} levels", kMaxDepth);
      return false;
    }
  }
  return true;
}

std::string_view yaml_advice(std::string_view complaint, Place place) {
  const std::string_view text = place.source->text;
  std::string_view line = text.substr(text.substr(0, place.offset).rfind('\n') + 1);
  line = line.substr(0, line.find('\n'));
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (line.substr(0, line.find_first_not_of(kBlanks)).find('\t') != std::string_view::npos) {
    return "; indent with spaces, not tabs";
  }
  if (line.starts_with("```")) return "; remove this Markdown fence";
  if (complaint == YAML::ErrorMsg::EOF_IN_SCALAR) return "; a quote above is never closed";
  if (complaint.starts_with(YAML::ErrorMsg::INVALID_UNICODE)) return "; type the character itself";
  if (complaint == YAML::ErrorMsg::UNKNOWN_ANCHOR && !has("* ")) return "; define it above, with &NAME";
  if (has(": *") || has(": @") || has(": %")) return "; put a value that starts with *, @ or % in quotes";
  if (has("[::")) return "; put an IPv6 address in quotes";
  if (has("${") && (has("[") || has(" {"))) return "; inside [ ] or { }, put a value with ${VAR} in quotes";
  if (has("\"") && has("\\")) return "; in double quotes a backslash is written \\\\";
  if (complaint == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "; a comma or a closing ] is missing above";
  if (complaint == YAML::ErrorMsg::END_OF_MAP_FLOW) return "; a comma or a closing } is missing above";
  return "; check the indentation, and put a value that holds \": \" or starts with a quote in quotes";
}

}  // namespace kume::config
