#include "import/import.h"

#include <unistd.h>

#include <climits>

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

Result<Plan> translate(const Source& source) {
  const std::string name = lower(source.path.substr(source.path.rfind('/') + 1));
  const std::string extension = name.substr(name.rfind('.') + 1);
  const char mark = first_mark(source.text);
  if (mark == '\0') return error("{} is empty", source.path);
  if (extension == "js" || extension == "cjs" || extension == "mjs")
    return from_pm2(source, Syntax::javascript);
  if (extension == "yaml" || extension == "yml") return from_pm2(source, Syntax::yaml);
  if (extension == "json" || extension == "json5" || mark == '{') return from_pm2(source, Syntax::json);
  if (mark == '[' && ("\n" + source.text).find("\n[Service]\n") != std::string::npos) {
    return error("{} is a systemd unit; import reads supervisord and PM2 files, and Procfiles", source.path);
  }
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

}  // namespace

Result<Imported> import_file(const std::string& path) {
  char here[PATH_MAX] = "/";
  if (!path.starts_with('/') && ::getcwd(here, sizeof here) == nullptr) {
    return errno_error("cannot find the current directory");
  }
  Source source = KUME_TRY(read_source(path));
  source.path = normal_path(here, path);
  if (find_non_text(source.path)) {
    return error("{} is not a UTF-8 path, so YAML cannot name it; rename it", printable(source.path));
  }
  Plan plan = KUME_TRY(translate(source));
  if (plan.empty()) return error("{} names no program to run", source.path);
  note_load_errors(plan, source.path);
  return plan.render(source.path);
}

}  // namespace kume::importer
