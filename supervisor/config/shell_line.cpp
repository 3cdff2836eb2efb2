#include "config/shell_line.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "config/templates.h"

namespace kume::config {
namespace {

// Each list has a space on both sides of every name. They cover dash, bash and BusyBox.
constexpr std::string_view kBeforeCommand = " ! { if then elif else while until do time command builtin ";
// After these the shell may have a trap to run, or a function or alias in place of a program.
constexpr std::string_view kChangesShell = " . source eval trap alias function enable coproc ";
constexpr std::string_view kNoProgram =
    " } fi done esac for case select in [[ : [ bg bind break caller cd chdir compgen complete compopt "
    "continue declare dirs disown echo exec exit export false fc fg getopts hash help history jobs kill let "
    "local logout mapfile popd printf pushd pwd read readarray readonly return set shift shopt suspend test "
    "times true type typeset ulimit umask unalias unset wait ";

constexpr int kMaxNesting = 16;
constexpr size_t kUnparsable = std::string_view::npos;

bool is_among(std::string_view list, std::string_view name) {
  return list.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

size_t skip_piece(std::string_view line, size_t at, bool in_quotes, int depth);

// The position after `closer`, from just inside its opener.
size_t skip_to(char closer, std::string_view line, size_t at, int depth) {
  if (depth > kMaxNesting) return kUnparsable;
  while (at < line.size() && line[at] != closer) {
    const std::string_view rest = line.substr(at);
    // Give up where the end is uncertain: shells differ on a single quote inside ${...}, and the constructs
    // below can hold an unmatched parenthesis.
    if (closer == '}' && rest[0] == '\'') return kUnparsable;
    if (closer == ')' && (rest[0] == '#' || rest.starts_with("case") || rest.starts_with("<<")))
      return kUnparsable;
    if (closer == '`') {
      at += rest[0] == '\\' ? 2 : 1;
    } else if (closer == ')' && rest[0] == '(') {
      at = skip_to(')', line, at + 1, depth + 1);
    } else {
      at = skip_piece(line, at, closer == '"', depth + 1);
    }
  }
  return at < line.size() ? at + 1 : kUnparsable;
}

// The position after one character, escape, quotation or substitution.
size_t skip_piece(std::string_view line, size_t at, bool in_quotes, int depth) {
  const std::string_view rest = line.substr(at);
  if (rest[0] == '\\') return rest.size() > 1 ? at + 2 : kUnparsable;
  if (rest.starts_with("$(")) return skip_to(')', line, at + 2, depth);
  if (rest.starts_with("${")) return skip_to('}', line, at + 2, depth);
  if (rest[0] == '`' || rest[0] == '"') return skip_to(rest[0], line, at + 1, depth);
  if (in_quotes) return at + 1;
  if (rest.starts_with("$'")) return kUnparsable;
  if (rest[0] != '\'') return at + 1;
  const size_t close = line.find('\'', at + 1);
  return close == std::string_view::npos ? kUnparsable : close + 1;
}

size_t skip_word(std::string_view line, size_t at) {
  while (at < line.size() && std::string_view(" \t\n;&|<>()").find(line[at]) == std::string_view::npos)
    at = skip_piece(line, at, false, 0);
  return at;
}

std::string without_quoting(std::string_view word) {
  std::string name(word);
  std::erase_if(name, [](char c) { return c == '\\' || c == '\n' || c == '"' || c == '\''; });
  return name;
}

// Reads a line as far as is needed to find its last command.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : line_(line) {}

  // The word that names the last command, if the shell has nothing to do once that has started.
  std::optional<std::string_view> last_program() {
    while (at_ < line_.size()) {
      if (!read_token()) return std::nullopt;
    }
    return at_ == line_.size() && !needs_shell_ ? program_ : std::nullopt;
  }

 private:
  bool take(std::string_view text) {
    const bool found = line_.substr(at_).starts_with(text);
    if (found) at_ += text.size();
    return found;
  }

  // False if the line must be left alone.
  bool read_token() {
    if (take(" ") || take("\t") || take("\\\n")) return true;
    if (take("#")) {
      at_ = std::min(line_.find('\n', at_), line_.size());
    } else if (take("&&") || take("||") || take(";") || take("\n")) {
      ended_ = true;
    } else if (take("|")) {
      ended_ = piped_ = true;
    } else if (take("<<") || take("&") || take("(") || take(")")) {
      return false;
    } else if (take(">&") || take("<&") || take(">|") || take(">") || take("<")) {
      redirecting_ = true;
    } else {
      return read_word();
    }
    return true;
  }

  bool read_word() {
    const size_t end = skip_word(line_, at_);
    if (end == kUnparsable) return false;
    const std::string_view word = line_.substr(at_, end - at_);
    at_ = end;
    if (std::exchange(ended_, false)) {
      program_.reset();
      needs_shell_ = std::exchange(piped_, false);
    }
    if (std::exchange(redirecting_, false) || program_) return true;

    const bool is_descriptor = word.find_first_not_of("0123456789") == std::string_view::npos &&
                               end < line_.size() && (line_[end] == '<' || line_[end] == '>');
    const size_t equals = word.find('=');
    if (is_descriptor || (equals != std::string_view::npos && is_variable_name(word.substr(0, equals))))
      return true;
    const std::string name = without_quoting(word);
    if (is_among(kBeforeCommand, name) || name.starts_with('-')) {
      needs_shell_ = true;
    } else {
      program_ = word;
      needs_shell_ = needs_shell_ || is_among(kNoProgram, name);
    }
    return !is_among(kChangesShell, name);
  }

  std::string_view line_;
  size_t at_ = 0;
  bool ended_ = false;        // the next word begins a command
  bool piped_ = false;        // and that one reads from a pipe
  bool redirecting_ = false;  // the next word names a file
  // Of the latest command.
  std::optional<std::string_view> program_;
  bool needs_shell_ = false;
};

}  // namespace

std::string exec_last_command(std::string_view line) {
  std::string result(line);
  const std::optional<std::string_view> word = Scanner(line).last_program();
  if (!word) return result;
  const size_t start = word->data() - line.data();
  const size_t expansion_end = word->find_last_of("$`})");
  if (expansion_end == std::string_view::npos || word->find('/', expansion_end) != std::string_view::npos)
    return result.insert(start, "exec ");
  // A variable may name a builtin, or be empty, so the shell decides. A substitution must not run twice.
  if (word->find_first_of("`(") != std::string_view::npos) return result;
  return result.insert(
      start, fmt::format(R"($(set -- {}; case $(command -v -- "$1") in (*/*) echo exec;; esac) )", *word));
}

}  // namespace kume::config
