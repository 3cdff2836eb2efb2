#include "import/ini.h"

#include <algorithm>

#include "config/text.h"

namespace kume::importer {
namespace {

using namespace config;

// As Python's strip, which takes a no-break space for a blank.
std::string_view strip(std::string_view text) {
  text = trim(text);
  while (text.starts_with(kNoBreakSpace)) text = trim(text.substr(kNoBreakSpace.size()));
  while (text.ends_with(kNoBreakSpace)) text = trim(text.substr(0, text.size() - kNoBreakSpace.size()));
  return text;
}

// A comment starts at a `;` or `#` that begins the line or follows a blank, even inside quotes.
std::string_view without_comment(std::string_view line) {
  for (size_t i = line.find_first_of(";#"); i != std::string_view::npos;
       i = line.find_first_of(";#", i + 1)) {
    const std::string_view before = line.substr(0, i);
    if (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t' || before.ends_with(kNoBreakSpace)) return before;
  }
  return line;
}

}  // namespace

void Ini::read(Source source, Problems& problems) {
  const Source& kept = sources_.emplace_back(std::move(source));
  IniSection* current = nullptr;
  Option* open = nullptr;  // a line that is indented further than its key continues it
  size_t open_indent = 0;
  std::string gap;  // the line breaks before the next continuation
  for (const std::string_view raw : split(kept.text, '\n')) {
    if (strip(raw).empty()) gap += '\n';
    const std::string_view line = strip(without_comment(raw));
    if (line.empty()) continue;
    const size_t indent = line.data() - raw.data();
    const Place place{&kept, static_cast<size_t>(line.data() - kept.text.data())};
    const size_t delimiter = line.find_first_of("=:");
    if (std::any_of(line.begin(), line.end(), [](unsigned char c) { return c < ' ' && c != '\t'; })) {
      problems.add(place, "this line holds a control character; remove it");
    } else if (open != nullptr && indent > open_indent) {
      open->value.append(gap).append(line);
    } else if (const size_t close = line.rfind(']'); line[0] == '[' && close != std::string_view::npos) {
      const std::string name(line.substr(1, close - 1));
      IniSection*& known = by_name_[name];
      if (known == nullptr) known = &sections_.emplace_back(IniSection{name, place});
      current = known;
      open = nullptr;
    } else if (current == nullptr) {
      return problems.add(place, "expected a section of a supervisord file, such as [program:NAME]");
    } else if (delimiter == std::string_view::npos || delimiter == 0) {
      problems.add(place, "expected KEY=VALUE; a line that continues a value must be indented");
    } else {
      open = &current->options[lower(strip(line.substr(0, delimiter)))];
      *open = {std::string(strip(line.substr(delimiter + 1))), place};
      open_indent = indent;
    }
    gap = "\n";
  }
}

const IniSection* Ini::section(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Option* Ini::find(const IniSection& section, const std::string& key) const {
  for (const IniSection* holder : {&section, this->section("DEFAULT")}) {
    if (holder == nullptr) continue;
    if (const auto found = holder->options.find(key); found != holder->options.end()) return &found->second;
  }
  return nullptr;
}

}  // namespace kume::importer
