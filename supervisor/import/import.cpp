#include "import/import.h"

#include <unistd.h>

#include <climits>

#include "common/file.h"
#include "config/load.h"
#include "config/text.h"
#include "import/formats.h"
#include "os/self.h"

namespace kume::importer {
namespace {

using namespace config;

// The first character outside comments and blanks.
char first_mark(std::string_view text) {
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw);
    if (!line.empty() && line[0] != '#' && line[0] != ';') return line[0];
  }
  return '\0';
}

Result<Plan> translate(const Source& source, const std::string& env) {
  const std::string name = lower(source.path.substr(source.path.rfind('/') + 1));
  const std::string extension = name.substr(name.rfind('.') + 1);
  const char mark = first_mark(source.text);
  if (mark == '\0') return error("{} is empty", source.path);
  if (extension == "js" || extension == "cjs" || extension == "mjs")
    return from_pm2(source, Syntax::javascript, env);
  if (extension == "yaml" || extension == "yml") return from_pm2(source, Syntax::yaml, env);
  if (extension == "json" || extension == "json5" || mark == '{') return from_pm2(source, Syntax::json, env);
  if (!env.empty()) return error("--env is for a PM2 file, which {} is not", source.path);
  if (extension == "socket" || extension == "timer")
    return error("import the .service beside {}", source.path);
  if (extension == "service" ||
      (mark == '[' && ("\n" + source.text).find("\n[Service]\n") != std::string::npos))
    return from_systemd(source);
  if (extension == "conf" || extension == "ini" || mark == '[') return from_supervisord(source);
  return from_procfile(source);
}

// Loads the result, and adds a note for each error, such as a variable that is not set.
void note_load_errors(Plan& plan, const std::string& path) {
  const Result<Config> loaded = load_text("/kume.yaml", plan.render(path).yaml,
                                          {.environment = os::own_environment(), .generated_file = true});
  if (loaded) return;
  for (const std::string_view line : split(loaded.error().message, '\n')) {
    plan.note(fmt::format("`supervisor check` will refuse this until it is settled: {}", line));
  }
}

// The path that it gives is absolute.
Result<std::pair<Plan, std::string>> plan_for(const std::string& path, const std::string& env) {
  char here[PATH_MAX] = "/";
  if (!path.starts_with('/') && ::getcwd(here, sizeof here) == nullptr) {
    return errno_error("cannot find the current directory");
  }
  Source source = KUME_TRY(read_source(path));
  source.path = normal_path(here, path);
  if (find_non_text(source.path)) {
    return error("{} is not a UTF-8 path, so YAML cannot name it; rename it", printable(source.path));
  }
  Plan plan = KUME_TRY(translate(source, env));
  if (plan.empty()) return error("{} names no program to run", source.path);
  note_load_errors(plan, source.path);
  return std::pair(std::move(plan), source.path);
}

}  // namespace

Result<Imported> import_file(const std::string& path, const std::string& env) {
  const auto [plan, absolute] = KUME_TRY(plan_for(path, env));
  return plan.render(absolute);
}

Result<Imported> import_project(const std::string& dir, const std::string& env) {
  for (const char* name :
       {"ecosystem.config.js", "ecosystem.config.cjs", "ecosystem.config.mjs", "ecosystem.config.json",
        "ecosystem.json", "ecosystem.yaml", "ecosystem.yml", "pm2.config.js", "pm2.json", "process.json",
        "process.yml", "supervisord.conf", "Procfile", "Procfile.dev"}) {
    if (!path_exists(path_from(dir, name))) continue;
    Plan plan = KUME_TRY(plan_for(path_from(dir, name), env)).first;
    plan.make_relative_to(dir);
    return plan.render(name);
  }
  if (!env.empty()) return error("--env is for a PM2 file, and {} has none", dir);
  const Plan plan = KUME_TRY(from_recipes(dir));
  if (!plan.empty()) return plan.render("");
  return error(
      "found no project in {}: init knows package.json, Django's manage.py, a Gemfile with config.ru, "
      "go.mod, a "
      "Procfile, supervisord.conf and PM2's ecosystem file. `run` needs no file, and `import` takes one of "
      "any name",
      dir);
}

bool is_procfile(const std::string& path) {
  const std::string name = lower(path.substr(path.rfind('/') + 1));
  if (name.ends_with(".yaml") || name.ends_with(".yml") || name.ends_with(".json")) return false;
  return name.starts_with("procfile") || name.ends_with(".procfile");
}

Result<std::string> procfile_yaml(const std::string& path) {
  const Source source = KUME_TRY(read_source(path));
  const Plan plan = KUME_TRY(from_procfile(source));
  if (plan.empty()) return error("{} names no program to run", path);
  return plan.render("").yaml;
}

}  // namespace kume::importer
