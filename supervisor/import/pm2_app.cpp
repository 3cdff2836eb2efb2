#include "import/pm2_app.h"

#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>

#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"
#include "import/pm2_command.h"

namespace kume::importer {
namespace {

using namespace config;
namespace json = boost::json;

// As JSON.stringify. Boost would write 1.5 as 1.5E0.
std::string stringify(const json::value& value) {
  std::vector<std::string> parts;
  if (const json::array* items = value.if_array()) {
    for (const json::value& item : *items) parts.push_back(stringify(item));
    return "[" + join(parts, ",") + "]";
  }
  if (const json::object* members = value.if_object()) {
    for (const auto& member : *members)
      parts.push_back(json::serialize(member.key()) + ":" + stringify(member.value()));
    return "{" + join(parts, ",") + "}";
  }
  if (!value.is_double()) return json::serialize(value);
  const double number = value.get_double();
  if (std::abs(number) < 1e-6 || std::abs(number) >= 1e21) return fmt::format("{}", number);
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number, std::chars_format::fixed).ptr};
}

// As the value reaches a process.
std::string text_of(const json::value& value) {
  if (value.is_string()) return {value.get_string().begin(), value.get_string().end()};
  return stringify(value);
}

}  // namespace

void App::refuse(const char* name, std::string_view wanted) {
  errors.push_back(fmt::format("\"{}\" must be {}", name, wanted));
}

const json::value* App::find(Names names) {
  used_.insert(names.begin(), names.end());
  for (const char* name : names) {
    if (const json::value* value = keys_.if_contains(name); value && !value->is_null()) return value;
  }
  return nullptr;
}

std::string App::text(Names names) {
  const json::value* value = find(names);
  if (value && value->is_structured()) refuse(*names.begin(), "a single value");
  return value && value->is_primitive() ? text_of(*value) : "";
}

bool App::flag(const char* name, bool fallback) {
  const std::string word = text({name});
  const Result<bool> said = parse_boolean(word);
  if (!said && !word.empty()) refuse(name, "true or false");
  return said ? *said : fallback;
}

std::optional<int64_t> App::number(const char* name, int64_t least) {
  const std::string word = text({name});
  if (const auto value = to_integer(trim(word)); value >= least) return value;
  if (!word.empty()) refuse(name, "a whole number");
  return std::nullopt;
}

std::optional<int64_t> App::milliseconds(const char* name) {
  const std::string word = text({name});
  if (word.empty()) return std::nullopt;
  const bool has_unit = word.back() < '0' || word.back() > '9';
  if (const Result<Duration> time = parse_duration(has_unit ? word : word + "ms")) {
    return std::chrono::ceil<std::chrono::milliseconds>(*time).count();
  }
  refuse(name, "a number of milliseconds");
  return std::nullopt;
}

std::vector<std::string> App::words(Names names) {
  const json::value* value = find(names);
  if (value == nullptr || !value->is_array()) return split_pm2_arguments(text(names));
  std::vector<std::string> items;
  for (const json::value& item : value->get_array()) items.push_back(text_of(item));
  return items;
}

Pairs App::variables(const std::string& name) {
  const json::value* value = find({name.c_str()});
  Pairs pairs;
  if (value && !value->is_object()) refuse(name.c_str(), "an object of names and values");
  if (value && value->is_object()) {
    for (const auto& member : value->get_object())
      pairs.emplace_back(member.key(), literal(text_of(member.value())));
  }
  return pairs;
}

std::vector<std::string> App::unused() const {
  std::vector<std::string> names;
  for (const auto& member : keys_) {
    const bool off = member.value().is_null() || member.value() == false;
    if (!off && !used_.contains(std::string(member.key()))) names.emplace_back(member.key());
  }
  return names;
}

}  // namespace kume::importer
