
#include <algorithm>

#include "common/file.h"
#include "config/dotenv.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/yaml_hints.h"
#include "import/formats.h"

namespace kume::importer {
namespace {

using namespace config;

// Process types, with their commands.
Result<Pairs> parse(const Source& source) {
  Pairs entries;
  std::set<std::string_view> names;
  Problems problems;
  if (!check_pasted_spaces(source, problems)) return problems.error();
  for (const std::string_view raw : split(source.text, '\n')) {
    const std::string_view line = trim(raw);
    if (line.empty() || line[0] == '#' || line.starts_with("//")) continue;
    const Place place{&source, static_cast<size_t>(line.data() - source.text.data())};
    const size_t colon = line.find(':');
    const std::string_view name = trim(line.substr(0, colon));
    if (colon == std::string_view::npos || name.empty() ||
        name.find_first_of(" \t\"'=/") != std::string_view::npos) {
      problems.add(place, "expected a Procfile's \"NAME: COMMAND\", on one line");
    } else if (trim(line.substr(colon + 1)).empty()) {
      problems.report(place, "{} has no command; write it on the same line", quote(name));
    } else if (!names.insert(name).second) {
      problems.report(place, "{} is given twice; remove or rename one", quote(name));
    } else {
      entries.emplace_back(name, trim(line.substr(colon + 1)));
    }
  }
  if (!problems.empty()) return problems.error();
  return entries;
}

// Notes what may differ in how the file is read, and gives the first port.
Result<int64_t> inspect_env_file(const std::string& path, Plan& plan) {
  const Source source = KUME_TRY(read_env_source(path));
  if (source.text.find("${") != std::string::npos)
    plan.note(path + " holds ${...}, which Kume expands; put a value in single quotes to keep it as typed");
  Environment values;
  Problems reported_later;
  parse_dotenv(source, {}, values, reported_later);
  return to_integer(values["PORT"]).value_or(0);
}

}  // namespace

Result<Plan> from_procfile(const Source& source) {
  Pairs entries = KUME_TRY(parse(source));
  // `release` runs before the rest, and `web` gets the first port.
  for (const std::string_view first : {"web", "release"}) {
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const auto& entry) { return entry.first == first; });
  }
  Plan plan;
  const std::string dir = directory_of(source.path);
  const std::string env_file = path_from(dir, ".env");
  const bool has_env_file = path_exists(env_file);
  const int64_t named_port = has_env_file ? KUME_TRY(inspect_env_file(env_file, plan)) : 0;
  const int64_t first_port = named_port > 0 && named_port < 65536 ? named_port : 5000;
  int64_t port = first_port;
  for (const auto& [name, line] : entries) {
    Service service{name};
    service.set("command", scalar(line));
    service.set("shell", "true");
    service.set("dir", scalar(literal(dir)));
    if (has_env_file) service.set("env_file", scalar(literal(env_file)));
    if (name == "release") {
      service.set("type", "oneshot");
    } else {
      service.set("stdin", "open");
      const std::string value =
          port == first_port ? fmt::format("${{PORT:-{}}}", port) : std::to_string(port);
      service.set("env", inline_map({{"PORT", value}}));
      if (entries.front().first == "release") service.set("depends_on", "[release]");
      port += 100;
    }
    if (name == "web") {
      service.note(
          fmt::format("to restart it without losing a request, replace its PORT with "
                      "\"listen: http://0.0.0.0:{}\", or with the address that it binds",
                      first_port));
    }
    plan.add(std::move(service));
  }
  return plan;
}

}  // namespace kume::importer
