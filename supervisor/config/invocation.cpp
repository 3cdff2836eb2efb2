#include "config/invocation.h"

#include <fnmatch.h>

#include <algorithm>

#include "config/dotenv.h"
#include "config/templates.h"

namespace kume::config {
namespace {

Lookup lookup_in(const Variables& variables) {
  return [&variables](const std::string& name) {
    return find_variable(name, {&variables.provided, &variables.files, &variables.inherited});
  };
}

bool matches(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(
      globs, [&](const std::string& glob) { return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

bool inherits(const Process& process, const std::string& name, bool keep_secrets) {
  // These describe the supervisor's own sockets and manager, and would mislead a worker.
  for (const std::string_view own :
       {"LISTEN_FDS", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDNAMES", "NOTIFY_SOCKET", "WATCHDOG_USEC",
        "WATCHDOG_PID", "KUME_EVENT", "KUME_PID", "NODE_CHANNEL_SERIALIZATION_MODE", "NODE_UNIQUE_ID"}) {
    if (name == own) return false;
  }
  if (name.starts_with("KUME_LEASE")) return false;
  if (process.inherit_env) return matches(*process.inherit_env, name);
  static const std::vector<std::string> harmless{"PATH", "LANG", "LANGUAGE", "LC_*", "TZ"};
  return !keep_secrets || matches(harmless, name);
}

}  // namespace

Result<Environment> read_env_files(const Process& process, const Environment& inherited) {
  Environment values;
  Problems problems;
  for (const std::string& path : process.env_files) {
    const Source source = KUME_TRY(read_env_source(path));
    parse_dotenv(source, inherited, values, problems);
  }
  if (!problems.empty()) return problems.error();
  return values;
}

Result<std::string> expand(std::string_view text, const Variables& variables) {
  return substitute(text, lookup_in(variables));
}

Result<std::vector<std::string>> arguments(const Command& command, const Variables& variables) {
  if (command.shell) return std::vector<std::string>{"/bin/sh", "-c", command.line};
  std::vector<std::string> words = KUME_TRY(split_command(command.line, lookup_in(variables)));
  for (const std::string& word : command.words) words.push_back(KUME_TRY(expand(word, variables)));
  if (words.empty() || words[0].empty()) return error("the command names no program");
  return words;
}

Result<Environment> environment(const Process& process, const Variables& variables, bool keep_secrets) {
  Environment result;
  for (const auto& variable : variables.inherited) {
    if (inherits(process, variable.first, keep_secrets)) result.insert(result.end(), variable);
  }
  for (const auto& [name, value] : variables.provided) result[name] = value;
  for (const auto& [name, value] : variables.files) {
    const bool ours = (name.starts_with("KUME_") || name == "PORT") && variables.provided.contains(name);
    if (!ours) result[name] = value;
  }
  for (const auto& [name, text] : process.env) {
    Result<std::string> value = expand(text, variables);
    if (!value) return error("env {}: {}", name, value.error().message);
    result[name] = std::move(*value);
  }
  return result;
}

}  // namespace kume::config
