#include "config/reference.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "config/keys.h"
#include "config/text.h"

namespace kume::config {
namespace {

namespace json = boost::json;

// `section`, and every section that its keys lead to, each once.
void collect(const Section& section, std::vector<const Section*>& sections) {
  if (std::find(sections.begin(), sections.end(), &section) != sections.end()) return;
  sections.push_back(&section);
  for (const KeyInfo& key : section.keys) {
    for (const Section* inner : key.shape.sections) collect(*inner, sections);
  }
}

std::vector<const Section*> all_sections() {
  std::vector<const Section*> sections;
  collect(top_keys(), sections);
  return sections;
}

std::string default_text(const Default& fallback) {
  return fallback.kind == Default::Kind::value ? fmt::format("`{}`", fallback.text)
                                               : std::string(fallback.text);
}

json::object key_schema(const KeyInfo& key) {
  json::object schema = json::parse(key.shape.schema).as_object();
  // Draft 7 ignores whatever stands beside a $ref.
  if (schema.contains("$ref")) schema = json::object{{"allOf", json::array(1, schema)}};
  std::string description(key.meaning);
  if (key.fallback.kind != Default::Kind::required && !key.fallback.text.empty()) {
    description += " Default: " + default_text(key.fallback) + ".";
  }
  schema["description"] = description;
  if (key.fallback.kind == Default::Kind::value) {
    const std::string text(key.fallback.text);
    const bool is_json = text == "true" || text == "false" || to_integer(text);
    schema["default"] = is_json ? json::parse(text) : json::value(text.c_str());
  }
  return schema;
}

json::object section_schema(const Section& section) {
  json::object schema{{"type", "object"}, {"additionalProperties", false}};
  if (section.extensible) schema["patternProperties"].emplace_object()["^x-"] = true;
  json::object properties;
  json::array required;
  for (const KeyInfo& key : section.keys) {
    properties[key.name] = key_schema(key);
    if (key.fallback.kind == Default::Kind::required) required.emplace_back(key.name);
  }
  if (!required.empty()) schema["required"] = std::move(required);
  schema["properties"] = std::move(properties);
  return schema;
}

// One member to a line, down to the members of a key's own schema.
std::string indented(const json::value& value, size_t depth) {
  if (!value.is_object() || depth > 4) return json::serialize(value);
  const std::string margin(2 * depth, ' ');
  std::vector<std::string> lines;
  for (const auto& member : value.get_object()) {
    lines.push_back(fmt::format("{}  {}: {}", margin, json::serialize(member.key()),
                                indented(member.value(), depth + 1)));
  }
  return fmt::format("{{\n{}\n{}}}", join(lines, ",\n"), margin);
}

}  // namespace

std::string json_schema() {
  json::object schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
                      {"title", "Kume configuration"}};
  for (const auto& member : section_schema(top_keys())) schema.insert(member);
  json::object& definitions = schema["definitions"].emplace_object();
  for (const Section* section : all_sections()) {
    if (section != &top_keys()) definitions[section->id] = section_schema(*section);
  }
  return indented(schema, 0) + "\n";
}

std::string reference_markdown() {
  std::vector<std::string> tables;
  for (const Section* section : all_sections()) {
    std::string table =
        fmt::format("### {}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", section->title);
    for (const KeyInfo& key : section->keys) {
      table += fmt::format("| `{}` | {} | {} | {} |\n", key.name, key.shape.title, default_text(key.fallback),
                           key.meaning);
    }
    if (section->extensible) table += "| `x-*` | anything | | Ignored, so that it can hold YAML anchors. |\n";
    tables.push_back(std::move(table));
  }
  return join(tables, "\n");
}

}  // namespace kume::config
