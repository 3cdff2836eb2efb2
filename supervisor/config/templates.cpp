#include "config/templates.h"

#include <algorithm>
#include <cctype>

#include "config/source.h"
#include "config/text.h"

namespace kume::config {
namespace {

constexpr int kMaxDefaultDepth = 8;

Error too_long() { return error("the value expands past the limit of {}MiB", kMaxFileSize >> 20); }

// The length of the reference at the front of `text`, which starts with `${`.
Result<size_t> reference_length(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view two = text.substr(i, 2);
    if (two == "$$") ++i;
    if (two == "${" && ++depth > kMaxDefaultDepth)
      return error("defaults nest deeper than {} levels", kMaxDefaultDepth);
    if (two[0] == '}' && --depth == 0) return i + 1;
  }
  return error("a \"${{\" is never closed; write $$ for a dollar sign");
}

// Takes `$$`, `${NAME}`, `${NAME:-default}` or a lone `$` from the front of `text`, and gives its value.
Result<std::string> take_reference(std::string_view& text, const Lookup& lookup) {
  if (!text.starts_with("${")) {
    text.remove_prefix(text.starts_with("$$") ? 2 : 1);
    return std::string("$");
  }
  const size_t length = KUME_TRY(reference_length(text));
  const std::string_view scope = text.substr(2, length - 3);
  text.remove_prefix(length);
  const size_t mark = scope.find(":-");
  const std::string name(scope.substr(0, mark));
  if (name.ends_with(":split")) return error("${{NAME:split}} belongs in a command string, outside quotes");
  if (!is_variable_name(name)) {
    return error("after \"${{\", write NAME}} or NAME:-default}}; or write $$ for a dollar sign");
  }
  const std::string* value = lookup(name);
  if (mark != std::string_view::npos && (value == nullptr || value->empty())) {
    return substitute(scope.substr(mark + 2), lookup);
  }
  if (value == nullptr) {
    return error(
        "the variable {0} is not set; set it in the environment or an env_file, or write ${{{0}:-default}}",
        name);
  }
  return *value;
}

constexpr std::string_view kSplitSuffix = ":split}";

// The NAME, if `text` starts with `${NAME:split}`.
std::string_view name_to_split(std::string_view text) {
  const size_t end = text.starts_with("${") ? text.find_first_of(":}") : text.npos;
  const bool found = end != text.npos && text.substr(end).starts_with(kSplitSuffix);
  return found && is_variable_name(text.substr(2, end - 2)) ? text.substr(2, end - 2) : "";
}

Error needs_shell(std::string_view what) {
  return error("{} needs a shell, and none runs: set \"shell: true\", or quote it to pass it as text",
               quote(what));
}

class Words {
 public:
  void append(std::string_view text) {
    if (!inside_) words_.emplace_back();
    inside_ = true;
    words_.back() += text;
  }
  void append_splitting(std::string_view text) {
    for (const char& c : text) {
      if (kBlanks.find(c) == std::string_view::npos) {
        append({&c, 1});
      } else {
        inside_ = false;
      }
    }
  }
  // Quotes and backslashes group the words, as in Python's shlex.split. False if one is left open.
  bool append_parsing(std::string_view text) {
    char open_quote = 0;
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      const std::string_view next = text.substr(i + 1, 1);
      if (c == open_quote || (!open_quote && (c == '"' || c == '\''))) {
        open_quote = open_quote ? '\0' : c;
        append("");
      } else if (c == '\\' && (!open_quote || (open_quote == '"' && (next == "\"" || next == "\\")))) {
        if (next.empty()) return false;
        append(text.substr(++i, 1));
      } else {
        open_quote ? append({&c, 1}) : append_splitting({&c, 1});
      }
    }
    return !open_quote;
  }
  Unquoted last_character() const { return {words_.size() - 1, words_.back().size() - 1}; }
  std::vector<std::string> take() { return std::move(words_); }

 private:
  std::vector<std::string> words_;
  bool inside_ = false;
};

}  // namespace

bool is_variable_name(std::string_view name) {
  return !name.empty() && (name[0] < '0' || name[0] > '9') &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

const std::string* find_variable(const std::string& name, std::initializer_list<const Environment*> sources) {
  for (const Environment* source : sources) {
    if (const auto found = source->find(name); found != source->end()) return &found->second;
  }
  return nullptr;
}

Result<std::string> substitute(std::string_view text, const Lookup& lookup) {
  std::string expanded;
  for (size_t dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    expanded += text.substr(0, dollar);
    text.remove_prefix(dollar);
    expanded += KUME_TRY(take_reference(text, lookup));
    if (expanded.size() > kMaxFileSize) return too_long();
  }
  expanded += text;
  return expanded;
}

std::string literal(std::string_view text) { return replace_all(text, "$", "$$"); }

Result<std::vector<std::string>> split_command(std::string_view line, const Lookup& lookup,
                                               std::vector<Unquoted>* unquoted) {
  line = trim(line);
  if (const size_t equals = line.find('='); equals != line.npos && is_variable_name(line.substr(0, equals))) {
    return error("a leading {} needs a shell, and none runs: move it to \"env\", or set \"shell: true\"",
                 quote(line.substr(0, equals + 1)));
  }
  Words words;
  size_t substituted = 0;
  char open_quote = 0;
  while (!line.empty()) {
    const char c = line[0];
    if (!open_quote && line.starts_with("$(")) return needs_shell("$(");
    if (const std::string_view name = open_quote ? "" : name_to_split(line); !name.empty()) {
      const std::string value = KUME_TRY(substitute(fmt::format("${{{}}}", name), lookup));
      substituted += value.size();
      if (substituted > kMaxFileSize) return too_long();
      if (!words.append_parsing(value))
        return error("the value of {} leaves a quote open, or ends in a backslash", name);
      line.remove_prefix(line.find('}') + 1);
      continue;
    }
    if (line.starts_with("${") || line.starts_with("$$")) {
      const std::string value = KUME_TRY(take_reference(line, lookup));
      substituted += value.size();
      if (substituted > kMaxFileSize) return too_long();
      open_quote ? words.append(value) : words.append_splitting(value);
      continue;
    }
    size_t used = 1;
    if (c == open_quote || (!open_quote && (c == '"' || c == '\''))) {
      open_quote = open_quote ? '\0' : c;
      words.append("");
    } else if (c == '\\' && line.size() > 1 && open_quote != '\'' &&
               (!open_quote || std::string_view("\"\\$`\n").find(line[1]) != std::string_view::npos)) {
      if (line[1] != '\n') words.append(line.substr(1, 1));
      used = 2;
    } else if (open_quote) {
      words.append(line.substr(0, 1));
    } else if (const size_t length = line.find_first_not_of("|&;<>`"); length > 0) {
      return needs_shell(line.substr(0, length));
    } else {
      words.append_splitting(line.substr(0, 1));
    }
    const std::string_view expandable = open_quote == '\'' ? "" : open_quote ? "$" : "$~*%";
    if (unquoted != nullptr && expandable.find(c) != line.npos) unquoted->push_back(words.last_character());
    line.remove_prefix(used);
  }
  if (open_quote) return error("the quote {} is never closed", open_quote);
  return words.take();
}

}  // namespace kume::config
