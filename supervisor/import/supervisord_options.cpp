#include "import/supervisord_options.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::importer {

using namespace config;

Options::Options(const Ini& ini, const IniSection& section, Problems& problems)
    : ini_(ini), section_(section), problems_(problems) {}

void Options::report(const std::string& key, std::string_view message) {
  const Option* option = ini_.find(section_, key);
  problems_.report(option ? option->place : section_.place, "{} in [{}]: {}", quote(key), section_.name,
                   message);
}

Result<std::string> Options::present_value(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) return error("the variable {} is not set; set it, and import again", variable);
  if (printable(value) != value) return error("the variable {} holds a control character", variable);
  notes.push_back(
      fmt::format("%(ENV_{})s is written out with the value that it had at the import", variable));
  return std::string(value);
}

std::optional<std::string> Options::value_holding(const std::string& variable, std::string_view characters) {
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr || std::string_view(value).find_first_of(characters) == std::string_view::npos)
    return std::nullopt;
  const Result<std::string> present = present_value(variable);
  return present ? std::optional(*present) : std::nullopt;
}

std::string Options::process_number(Conversion conversion) {
  std::vector<std::string> values;
  values.reserve(process_numbers.size());
  for (const int64_t number : process_numbers) values.push_back(conversion.pad(std::to_string(number)));
  if (values.size() == 1) return values[0];
  const std::optional<std::string> prefix = prefix_of_slots(values);
  inexact |= !prefix;
  return prefix.value_or("") + marked("KUME_WORKER");
}

Result<std::optional<std::string>> Options::value_of(const std::string& name, Conversion conversion,
                                                     const Option& option) {
  using Found = std::optional<std::string>;
  if (const auto found = names.find(name); found != names.end()) return Found(conversion.pad(found->second));
  if (name == "here") return Found(directory_of(option.place.source->path));
  if (name == "process_num") return Found(process_number(conversion));
  if (name == "host_node_name") {
    char host[HOST_NAME_MAX + 1] = "";
    ::gethostname(host, sizeof host - 1);
    notes.emplace_back("%(host_node_name)s is written out as this machine's name");
    return Found(host);
  }
  if (name.starts_with("ENV_")) {
    const std::string variable = name.substr(4);
    if (is_variable_name(variable) && !shadowed.contains(variable) && conversion.width == 0)
      return Found(marked(variable));
    return Found(conversion.pad(KUME_TRY(present_value(variable))));
  }
  return Found();
}

std::optional<std::string> Options::text(const std::string& key) {
  accept(key);
  const Option* option = ini_.find(section_, key);
  if (option == nullptr) return std::nullopt;
  std::vector<std::string> kept;
  const Result<std::string> value = interpolate(
      trim(option->value),
      [&](const std::string& name, Conversion how) { return value_of(name, how, *option); }, kept);
  if (option->value.find("{{") != std::string::npos)
    notes.push_back(fmt::format("{{{{...}}}} in {} is kept as written; fill in any placeholder", key));
  if (!kept.empty()) {
    notes.push_back(
        fmt::format("{} in {} is kept as written, though supervisord refuses it; fill in any placeholder",
                    kept.front() + (kept.size() > 1 ? " and the like" : ""), key));
  }
  if (value) return *value;
  report(key, value.error().message);
  return std::nullopt;
}

std::optional<std::string> Options::known_text(const std::string& key) {
  const std::optional<std::string> raw = text(key);
  if (!raw) return std::nullopt;
  const Result<std::string> value =
      fill_marks(*raw, [&](const std::string& name) { return present_value(name); });
  if (value) return *value;
  report(key, value.error().message);
  return std::nullopt;
}

int64_t Options::number(const std::string& key, int64_t fallback, int64_t least, int64_t most) {
  const std::optional<std::string> value = known_text(key);
  if (!value) return fallback;
  if (const auto number = to_integer(*value); number >= least && number <= most) return *number;
  report(key, fmt::format("expected a whole number from {} to {}, not {}", least, most, quote(*value)));
  return fallback;
}

bool Options::flag(const std::string& key, bool fallback) {
  const std::optional<std::string> value = known_text(key);
  if (!value) return fallback;
  const Result<bool> said = parse_boolean(*value);
  if (!said) report(key, said.error().message);
  return said ? *said : fallback;
}

Pairs Options::environment() {
  const Result<Pairs> pairs = parse_environment(
      text("environment").value_or(""),
      [&](const std::string& name, std::string_view syntax) { return value_holding(name, syntax); });
  if (!pairs) {
    report("environment", pairs.error().message);
    return {};
  }
  for (const auto& [name, value] : *pairs) names["ENV_" + name] = value;
  return *pairs;
}

std::vector<std::string> Options::unused() const {
  std::vector<std::string> keys;
  for (const auto& [key, option] : section_.options) {
    if (!used_.contains(key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace kume::importer
