#include "import/plan.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cctype>

#include "config/source.h"
#include "config/templates.h"
#include "config/text.h"

namespace kume::importer {
namespace {

using namespace config;

bool made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](char c) {
    const auto byte = static_cast<unsigned char>(c);
    return std::isalnum(byte) || byte >= 0x80 || punctuation.find(c) != std::string_view::npos;
  });
}

// Whether any YAML reader takes it, unquoted, for this same text.
bool is_plain(std::string_view text, std::string_view punctuation) {
  if (!made_of(text, punctuation) || printable(text) != text || trim(text) != text) return false;
  if (text.find(": ") != std::string_view::npos || text.ends_with(':') || text == "-") return false;
  if (text.starts_with("- ") || std::string_view("@%*,{}:=").find(text[0]) != std::string_view::npos)
    return false;
  if (const auto number = to_integer(text)) return std::to_string(*number) == text;
  if (text.find_first_not_of("0123456789.:_+-eExXo") == std::string_view::npos) return false;
  const std::string word = " " + lower(text) + " ";
  return std::string_view(" true false yes no on off y n null ").find(word) == std::string_view::npos;
}

std::string quoted(std::string_view text) {
  if (printable(text) == text && text.find_first_of("\"\\") != std::string_view::npos) {
    return "'" + replace_all(text, "'", "''") + "'";
  }
  // JSON leaves some control characters as they are; YAML reads the escapes that `printable` gives them.
  return printable(boost::json::serialize(boost::json::string_view(text.data(), text.size())));
}

// A key and its colon. YAML allows no more than 1,024 characters in a key that does not follow a `?`.
std::string key_text(std::string_view key, std::string_view margin) {
  const std::string yaml = scalar(key);
  return yaml.size() < 1000 ? fmt::format("{}{}:", margin, yaml)
                            : fmt::format("{0}? {1}\n{0}:", margin, yaml);
}

std::string comment(std::string_view text, std::string_view margin) {
  const std::string safe = printable(text);
  std::string lines;
  std::string line;
  for (const std::string_view word : split(safe, ' ')) {
    if (!line.empty() && line.size() + word.size() > 100)
      lines += fmt::format("{}#{}\n", margin, std::exchange(line, "  "));
    line.append(" ").append(word);
  }
  return lines + fmt::format("{}#{}\n", margin, line);
}

std::string setting(const Pairs::value_type& pair, const std::string& margin) {
  const auto& [key, yaml] = pair;
  return fmt::format("{}{}{}\n", key_text(key, margin), yaml.starts_with('\n') ? "" : " ",
                     replace_all(yaml, "\n", "\n" + margin));
}

bool holds(const Pairs& pairs, const Pairs::value_type& pair) {
  return std::find(pairs.begin(), pairs.end(), pair) != pairs.end();
}

}  // namespace

void put(Pairs& pairs, std::string_view key, std::string value) {
  const auto found =
      std::find_if(pairs.begin(), pairs.end(), [&](const auto& pair) { return pair.first == key; });
  if (found == pairs.end()) {
    pairs.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

Pairs last_of_each(Pairs pairs) {
  Pairs result;
  std::map<std::string, size_t> positions;
  for (auto& [key, value] : pairs) {
    const auto [position, fresh] = positions.emplace(key, result.size());
    if (fresh) result.emplace_back(std::move(key), "");
    result[position->second].second = std::move(value);
  }
  return result;
}

std::string scalar(std::string_view text) {
  return is_plain(text, " _-./=+:@%,*${}()") ? std::string(text) : quoted(text);
}

std::string list(const std::vector<std::string>& items) {
  std::vector<std::string> written;
  written.reserve(items.size());
  for (const std::string& item : items) written.push_back(is_plain(item, "_-./=+") ? item : quoted(item));
  return "[" + join(written, ", ") + "]";
}

std::string inline_map(const Pairs& yaml_values) {
  std::vector<std::string> written;
  for (const auto& [key, yaml] : yaml_values) {
    const bool is_quoted = yaml.starts_with('"') || yaml.starts_with('\'');
    written.push_back(key + ": " + (is_quoted || made_of(yaml, "_-./") ? yaml : quoted(yaml)));
  }
  return "{" + join(written, ", ") + "}";
}

std::string block_map(const Pairs& texts) {
  std::string yaml;
  for (const auto& [key, text] : texts) yaml += fmt::format("\n{} {}", key_text(key, "  "), scalar(text));
  return yaml.empty() ? "{}" : yaml;
}

std::string command(const std::vector<std::string>& words) {
  const bool simple = std::all_of(words.begin(), words.end(), [](const std::string& word) {
    return made_of(replace_all(word, "${KUME_WORKER}", "0"), "_-./=+:@%,");
  });
  return simple && words[0].find('=') == std::string::npos ? scalar(join(words, " ")) : list(words);
}

std::optional<std::string> prefix_of_slots(const std::vector<std::string>& values) {
  if (values.empty()) return "";
  std::string prefix = values[0].substr(0, values[0].size() - 1);
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (values[slot] != prefix + std::to_string(slot)) return std::nullopt;
  }
  return prefix;
}

void Service::note(std::string text) {
  if (std::find(notes.begin(), notes.end(), text) == notes.end()) notes.push_back(std::move(text));
}

void Plan::note(std::string text) {
  if (noted_.insert(text).second) notes_.push_back(std::move(text));
}

std::string Plan::add(Service service) {
  std::string stem = printable(service.name);
  for (char& c : stem) {
    if (!made_of({&c, 1}, "_-.@")) c = '-';
  }
  stem.erase(0, stem.find_first_not_of(".-@"));
  if (stem.size() > 56) stem.resize(56);
  stem.resize(find_non_text(stem).value_or(stem.size()));
  if (stem.empty()) stem = "service";
  std::string name = stem;
  while (!names_.emplace(name, 1).second) name = fmt::format("{}-{}", stem, ++names_[stem]);
  if (name != service.name) service.note(fmt::format("renamed from {}", quote(service.name)));
  service.name = name;
  services_.push_back(std::move(service));
  return name;
}

void Plan::make_relative_to(const std::string& dir) {
  for (Service& service : services_) {
    std::erase(service.settings, Pairs::value_type{"dir", scalar(literal(dir))});
    if (holds(service.settings, {"env_file", scalar(literal(path_from(dir, ".env")))}))
      service.set("env_file", ".env");
  }
}

// The settings that all services share, if there are enough to be worth writing once.
Pairs Plan::common_settings() const {
  Pairs common;
  for (const auto& pair : services_.front().settings) {
    const auto has_it = [&](const Service& service) { return holds(service.settings, pair); };
    if (pair.first != "command" && std::all_of(services_.begin(), services_.end(), has_it))
      common.push_back(pair);
  }
  if (common.size() * (services_.size() - 1) <= services_.size() + 1) common.clear();
  return common;
}

Imported Plan::render(const std::string& source_path) const {
  Imported result{.yaml = source_path.empty() ? "" : comment("Imported from " + source_path, "")};
  for (const std::string& text : notes_) {
    result.yaml += comment(text, "");
    result.notes.push_back(printable(text));
  }
  const Pairs common = common_settings();
  if (!common.empty()) result.yaml += "x-common: &common\n";
  for (const auto& pair : common) result.yaml += setting(pair, "  ");
  result.yaml += "services:\n";
  for (const Service& service : services_) {
    result.yaml += fmt::format("{}  {}:\n", &service == services_.data() ? "" : "\n", scalar(service.name));
    for (const std::string& text : service.notes) {
      result.yaml += comment(text, "    ");
      result.notes.push_back(service.name + ": " + printable(text));
    }
    if (!common.empty()) result.yaml += "    <<: *common\n";
    for (const auto& pair : service.settings) {
      if (!holds(common, pair)) result.yaml += setting(pair, "    ");
    }
  }
  return result;
}

std::string normal_path(const std::string& base, const std::string& path) {
  const std::string whole = path_from(base, path);
  std::string normal;
  for (const std::string_view part : split(whole, '/')) {
    if (part == "..") {
      normal.resize(std::min(normal.rfind('/'), normal.size()));
    } else if (!part.empty()) {
      normal.append("/").append(part);
    }
  }
  return normal.empty() ? "/" : normal;
}

}  // namespace kume::importer
