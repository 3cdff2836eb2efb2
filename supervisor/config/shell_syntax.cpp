#include "config/shell_syntax.h"

#include <algorithm>
#include <cctype>

#include "config/text.h"

namespace kume::config {
namespace {

constexpr size_t npos = std::string_view::npos;

// Programs that read `$` themselves, and the letters of the options that a script follows. With no letters,
// any argument may be a script.
constexpr std::pair<std::string_view, std::string_view> kInterpreters[] = {
    {" sh ash bash dash ksh zsh fish su runuser flock script npx ", "c"},
    {" perl ruby node ", "eE"},
    {" php ", "r"},
    {" awk gawk mawk sed jq envsubst ssh watch concurrently ", ""},
};

bool is_listed(std::string_view word, std::string_view list) {
  return word.find(' ') == npos && list.find(fmt::format(" {} ", word)) != npos;
}

bool is_name_character(unsigned char c) { return std::isalnum(c) || c == '_'; }

// Whether each word is a script for a program that is named before it.
std::vector<bool> find_scripts(const std::vector<std::string>& words) {
  std::vector<bool> scripts(words.size());
  for (const auto& [programs, letters] : kInterpreters) {
    bool named = false;
    for (size_t i = 1; i < words.size(); ++i) {
      const std::string_view before = words[i - 1];
      named = named || is_listed(before.substr(before.rfind('/') + 1), programs);
      const bool announced = before == "--command" || (before.starts_with('-') && !before.starts_with("--") &&
                                                       letters.find(before.back()) != npos);
      if (named && (letters.empty() || announced)) scripts[i] = true;
    }
  }
  return scripts;
}

class Finder {
 public:
  Finder(const Lookup& lookup, std::string_view escape, bool in_command)
      : lookup_(lookup), escape_(escape), in_command_(in_command) {}

  // Looks at one character that no quoting protects.
  void inspect(std::string_view word, size_t at) {
    const std::string_view rest = word.substr(at);
    const char before = at == 0 ? '\0' : word[at - 1];
    if (rest.starts_with("$(") && !is_name_character(before) && rest.find(')') != npos) {
      warn(fmt::format("only a shell runs $(...), so it stays as typed; if that is meant, {}", escape_));
    } else if (rest.starts_with('$')) {
      const std::string name(rest.begin() + 1,
                             std::find_if_not(rest.begin() + 1, rest.end(), is_name_character));
      if (is_variable(name, before)) {
        warn(fmt::format("${0} stays as typed; write ${{{0}}} for the variable, or if the text is meant, {1}",
                         name, escape_));
      }
    } else if ((rest.starts_with("~/") && (at == 0 || before == '=' || before == ':') &&
                !is_remote(word, at)) ||
               (in_command_ && word == "~")) {
      warn("only a shell expands ~, so it stays as typed; write ${HOME} or the whole path");
    } else if (rest.starts_with("%(ENV_")) {
      warn("only supervisord expands %(ENV_NAME)s, so it stays as typed; write ${NAME}");
    }
  }

  void inspect_template(std::string_view text) {
    for (size_t at = 0; at < text.size(); ++at) {
      if (text.substr(at).starts_with("$$")) {
        ++at;
      } else {
        inspect(text, at);
      }
    }
  }

  void warn(std::string text) {
    if (warnings_.size() < kMost && std::ranges::count(warnings_, text) == 0)
      warnings_.push_back(std::move(text));
  }
  std::vector<std::string> take() { return std::move(warnings_); }

 private:
  static constexpr size_t kMost = 8;

  // As in host:~/dir, but not in /bin:~/bin.
  static bool is_remote(std::string_view word, size_t at) {
    return at > 0 && word[at - 1] == ':' && word.find_first_of("/$") > at;
  }

  // A name that is not set here counts only if it could hardly be part of a password.
  bool is_variable(const std::string& name, char before) const {
    if (!is_variable_name(name) || name == "_") return false;
    if (lookup_(name) != nullptr || is_listed(name, " HOME HOSTNAME PATH PORT PWD PYTHONPATH USER "))
      return true;
    const bool capitals = name.size() > 2 && std::ranges::none_of(name, [](char c) { return c >= 'a'; });
    return capitals && !is_name_character(before) && (in_command_ || name.find('_') != npos);
  }

  const Lookup& lookup_;
  std::string_view escape_;
  bool in_command_;
  std::vector<std::string> warnings_;
};

// As in *.log or target/app-*.jar, but not in *.example.com, *:80 or Java's lib/*.
bool is_file_pattern(std::string_view word, size_t at) {
  return word.substr(at).starts_with("*.") && !word.starts_with('-') && word.find(':') == npos &&
         (word.find('/') != npos || std::ranges::count(word, '.') == 1);
}

}  // namespace

std::vector<std::string> shell_syntax_in_value(std::string_view text, const Lookup& lookup,
                                               std::string_view escape) {
  Finder finder(lookup, escape, false);
  finder.inspect_template(text);
  return finder.take();
}

std::vector<std::string> shell_syntax_in_command(const Command& command, const Lookup& lookup) {
  if (command.shell) return {};
  Finder finder(lookup, kDoubleTheDollar, true);
  std::vector<Unquoted> unquoted;
  if (const auto words = split_command(command.line, lookup, &unquoted)) {
    const std::vector<bool> scripts = find_scripts(*words);
    for (const auto [index, at] : unquoted) {
      if (scripts[index]) continue;
      finder.inspect((*words)[index], at);
      if (is_file_pattern((*words)[index], at)) {
        finder.warn(
            fmt::format("only a shell expands {}; set \"shell: true\", or quote it to pass it as text",
                        quote((*words)[index])));
      }
    }
  }
  const std::vector<bool> scripts = find_scripts(command.words);
  for (size_t i = 0; i < command.words.size(); ++i) {
    if (scripts[i]) continue;
    finder.inspect_template(command.words[i]);
    if (is_listed(command.words[i], " | || && & > >> < 2> 2>&1 &> ")) {
      finder.warn(
          fmt::format("{} is passed as an argument; for its meaning in a shell, write the command as one "
                      "string and set \"shell: true\"",
                      quote(command.words[i])));
    }
  }
  return finder.take();
}

}  // namespace kume::config
