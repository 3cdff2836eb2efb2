#include "config/table.h"

#include <algorithm>

#include "config/text.h"

namespace kume::config {
namespace {

// Our keys, and what other tools call them.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"command", " cmd script exec run args entrypoint "},
    {"workers", " numprocs instances replicas count processes scale "},
    {"listen", " port ports bind socket sockets address "},
    {"dir", " cwd directory working_dir workdir chdir "},
    {"env", " environment "},
    {"restart", " autorestart "},
    {"health", " healthcheck health_check liveness liveness_probe "},
    {"ready", " readiness readiness_probe wait_ready "},
    {"schedule", " cron "},
    {"depends_on", " requires needs depends "},
    {"after", " priority "},
    {"stop_timeout", " stopwaitsecs kill_timeout stop_grace_period "},
    {"max_memory", " max_memory_restart memory "},
    {"limits", " ulimits rlimits "},
    {"logs", " logging "},
    {"services", " apps programs processes "},
    {"failures", " retries "},
    {"exec", " command test "},
    {"http", " url path "},
};

std::string likely_key(const std::string& typed, const std::vector<std::string>& names) {
  for (const auto& [ours, theirs] : kSynonyms) {
    if (theirs.find(" " + typed + " ") != std::string_view::npos &&
        std::find(names.begin(), names.end(), ours) != names.end()) {
      return std::string(ours);
    }
  }
  return nearest(typed, names);
}

// Returns the key that was probably meant, if any.
std::string report_unknown(const Section& section, const Node::Entry& entry, Reader& reader) {
  std::vector<std::string> names;
  names.reserve(section.keys.size());
  for (const KeyInfo& key : section.keys) names.push_back(key.name);
  std::string meant = likely_key(entry.key->text, names);
  std::string advice = "the keys here are " + join(names, ", ");
  if (entry.value->find("command")) {
    advice = "if it is a service, indent it directly under \"services\"";
  } else if (!meant.empty()) {
    advice = "did you mean " + quote(meant) + "?";
  }
  reader.problems.report(entry.key->place, "unknown key {}{}; {}", quote(entry.key->text), reader.location(),
                         advice);
  return meant;
}

}  // namespace

Shape one_or_list_of(const Shape& item) {
  return {item.title + ", or a list",
          fmt::format(R"({{"anyOf":[{0},{{"type":"array","items":{0}}}]}})", item.schema), item.sections};
}

Shape map_of(std::string title, const Shape& value) {
  return {std::move(title), fmt::format(R"({{"type":"object","additionalProperties":{}}})", value.schema),
          value.sections};
}

Shape any_of(std::string title, const std::vector<Shape>& choices) {
  Shape shape{.title = std::move(title)};
  std::vector<std::string> schemas;
  for (const Shape& choice : choices) {
    schemas.push_back(choice.schema);
    shape.sections.insert(shape.sections.end(), choice.sections.begin(), choice.sections.end());
  }
  shape.schema = fmt::format(R"({{"anyOf":[{}]}})", join(schemas, ","));
  return shape;
}

Shape Section::shape() const {
  return {fmt::format("[{}](#{})", lower(title), replace_all(lower(title), " ", "-")),
          fmt::format(R"({{"$ref":"#/definitions/{}"}})", id),
          {this}};
}

Result<> Section::visit(const Node& map, Reader& reader,
                        const std::function<Result<>(size_t, const Node&)>& read) const {
  if (map.kind != Node::Kind::map) return expected(fmt::format("keys such as \"{}: ...\"", example()), map);
  std::vector<const Node*> values(keys.size());
  std::vector<std::string> misspelt;
  for (const Node::Entry& entry : map.entries) {
    const std::string& name = entry.key->text;
    const auto key = std::find_if(keys.begin(), keys.end(), [&](const KeyInfo& k) { return k.name == name; });
    if (key != keys.end()) {
      values[key - keys.begin()] = entry.value;
    } else if (!(extensible && name.starts_with("x-")) && !reader.problems.full()) {
      misspelt.push_back(report_unknown(*this, entry, reader));
    }
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    if (values[i] != nullptr) {
      const KeyScope scope(reader, keys[i].name);
      reader.check(values[i]->place, read(i, *values[i]));
    } else if (keys[i].fallback.kind == Default::Kind::required &&
               std::find(misspelt.begin(), misspelt.end(), keys[i].name) == misspelt.end()) {
      reader.report(map.place, fmt::format("the key {} is missing; add it", quote(keys[i].name)));
    }
  }
  return {};
}

const std::string& Section::example() const {
  const auto required = std::find_if(keys.begin(), keys.end(), [](const KeyInfo& key) {
    return key.fallback.kind == Default::Kind::required;
  });
  return (required == keys.end() ? keys.front() : *required).name;
}

}  // namespace kume::config
