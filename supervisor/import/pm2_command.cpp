#include "import/pm2_command.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "common/fd.h"
#include "common/file.h"
#include "config/source.h"
#include "config/text.h"

namespace kume::importer {
namespace {

using namespace config;

constexpr std::pair<std::string_view, std::string_view> kInterpreters[] = {
    {".js", "node"},   {".cjs", "node"},      {".mjs", "node"}, {".sh", "bash"},
    {".py", "python"}, {".rb", "ruby"},       {".php", "php"},  {".pl", "perl"},
    {".ts", "bun"},    {".coffee", "coffee"}, {".tsx", "bun"},  {".ls", "lsc"},
};

// Where PATH has the program; empty if nowhere.
std::string which(const std::string& name) {
  const char* path = std::getenv("PATH");
  for (const std::string_view dir : split(path ? path : "", ':')) {
    std::string candidate = path_from(dir, name);
    if (dir.starts_with('/') && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return "";
}

std::string by_extension(const std::string& script) {
  for (const auto& [extension, interpreter] : kInterpreters) {
    if (!script.ends_with(extension)) continue;
    if (interpreter == "python" && which("python").empty()) return "python3";
    if (extension == ".ts" && which("bun").empty()) return "node";
    return std::string(interpreter);
  }
  return "";
}

// PM2 gives any file that is not binary to node. One that names another interpreter is better run by that.
bool is_for_node(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  char block[128];
  const std::string_view head(block, std::max<ssize_t>(::read(file.get(), block, sizeof block), 0));
  if (head.starts_with("#!")) return head.substr(0, head.find('\n')).find("node") != std::string::npos;
  return !head.starts_with("\177ELF");
}

}  // namespace

std::vector<std::string> split_pm2_arguments(std::string_view text) {
  std::vector<std::string> words;
  while (!(text = trim(text)).empty()) {
    // Quotes hold a word together at its start or right after its first `=`, and only the former are removed.
    size_t open = text.find_first_of(" \t\r\n\"'=");
    if (open != 0 && open != std::string::npos) open = text[open] == '=' ? open + 1 : std::string::npos;
    const bool is_quote = open < text.size() && (text[open] == '"' || text[open] == '\'');
    const size_t close = is_quote ? text.find(text[open], open + 1) : std::string::npos;
    std::string_view word =
        text.substr(0, close == std::string::npos ? text.find_first_of(kBlanks) : close + 1);
    text.remove_prefix(word.size());
    if (is_quote && open == 0 && word.back() == word[0]) word = word.substr(1, word.size() - 2);
    if (!trim(word).empty()) words.emplace_back(word);
  }
  return words;
}

Launch choose_launch(std::string script, std::string interpreter, const std::string& dir, Service& service) {
  const std::string path = path_from(dir, script);
  const bool exists = path_exists(path);
  const bool bare = script.find('/') == std::string::npos;
  if (interpreter.starts_with("node@")) {
    service.note(fmt::format("the interpreter {} became the `node` in PATH", interpreter));
    interpreter = "node";
  }
  if (interpreter.empty()) interpreter = by_extension(script);
  if (interpreter.empty() && exists && is_for_node(path)) interpreter = "node";
  if (interpreter.empty() && !exists && !bare) {
    const bool likely = script.find("node_modules/") != std::string::npos || script.ends_with("bin/www");
    if (likely) interpreter = "node";
    service.note(
        fmt::format("{} is not there to look at, so it is taken for {}", path,
                    likely ? "a Node script" : "a program; put `node` before it if it is a Node script"));
  }
  if (interpreter == "none") interpreter.clear();
  const bool local = exists || !by_extension(script).empty();
  if (bare && interpreter.empty() && local) script = "./" + script;
  if (bare && !interpreter.empty() && !local && !which(script).empty()) script = which(script);
  return {interpreter, script};
}

}  // namespace kume::importer
