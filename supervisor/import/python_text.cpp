#include "import/python_text.h"

#include <algorithm>
#include <cctype>

#include "config/templates.h"
#include "config/text.h"

namespace kume::importer {
namespace {

using namespace config;

constexpr char kOpen = '\x01';
constexpr char kClose = '\x02';
// Unlike a real %, this does not end a word of `environment`.
constexpr std::string_view kKeptPercent = "\x03";
constexpr size_t kLongest = size_t{1} << 20;

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) ||
         std::string_view("_/.+-():\x01\x02\x03").find(c) != std::string::npos;
}

// Of the `%(name)02d` that the text starts with; 0 if it does not.
size_t conversion_length(std::string_view text) {
  const size_t close = text.starts_with("%(") ? text.find_first_of("%)", 1) : std::string::npos;
  if (close == std::string::npos || text[close] != ')') return 0;
  const size_t kind = text.find_first_not_of("-0123456789", close + 1);
  return kind != std::string::npos && kind - close <= 4 &&
                 std::string_view("sdi").find(text[kind]) != std::string::npos
             ? kind + 1
             : 0;
}

// Of the `%NAME%` or `%NAME` that the text starts with.
size_t placeholder_length(std::string_view text) {
  size_t length = 1;
  while (length < text.size() &&
         (std::isalnum(static_cast<unsigned char>(text[length])) || text[length] == '_'))
    ++length;
  const std::string_view rest = text.substr(length);
  return rest.starts_with('%') && conversion_length(rest) == 0 ? length + 1 : length;
}

std::string with_percents(std::string_view text) { return replace_all(text, kKeptPercent, "%"); }

bool is_quote(char c) { return c == '"' || c == '\''; }

Error unclosed(char mark) {
  return error("the quote {} is never closed; a \" ;\" or \" #\" starts a comment even inside quotes", mark);
}

// Python's shlex outside its POSIX mode: no escapes, and any other character is a token by itself.
Result<std::vector<std::string_view>> tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!(text = trim(text)).empty()) {
    size_t length = 1;
    if (text[0] == '#') {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
      continue;
    }
    if (is_quote(text[0])) {
      length = text.find(text[0], 1) + 1;
      if (length == 0) return unclosed(text[0]);
    } else if (is_word_character(text[0])) {
      while (length < text.size() && (is_word_character(text[length]) || is_quote(text[length]))) ++length;
    } else {
      while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;  // the rest of the character
    }
    tokens.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

// Replaces the variable that is marked at `at` with its value, if that holds any of `syntax`.
bool write_out(std::string& text, size_t at, std::string_view syntax, const ValueHolding& value_holding) {
  const size_t length = text.find(kClose, at) + 1 - at;
  const std::optional<std::string> value = value_holding(text.substr(at + 1, length - 2), syntax);
  if (value) text.replace(at, length, *value);
  return value.has_value();
}

// One word of a command, in both forms that it may be written in.
struct Word {
  std::string text;    // marked
  std::string quoted;  // for a command that is one string

  void add(char c) {
    text += c;
    const bool safe = std::isalnum(static_cast<unsigned char>(c)) || static_cast<unsigned char>(c) >= 0x80 ||
                      std::string_view("_-./=+:@%,$").find(c) != std::string::npos;
    quoted += c == '\n' ? "'\n'" : safe ? std::string{c} : std::string{'\\', c};
  }
};

}  // namespace

std::string marked(std::string_view variable) { return kOpen + std::string(variable) + kClose; }

bool has_marks(std::string_view text) { return text.find(kOpen) != std::string::npos; }

std::string to_template(std::string_view text) {
  return replace_all(replace_all(literal(with_percents(text)), {&kOpen, 1}, "${"), {&kClose, 1}, "}");
}

Result<std::string> fill_marks(std::string_view text,
                               const std::function<Result<std::string>(const std::string&)>& value) {
  std::string filled;
  for (size_t open = text.find(kOpen); open != std::string::npos; open = text.find(kOpen)) {
    const size_t close = text.find(kClose, open);
    filled += text.substr(0, open);
    filled += KUME_TRY(value(std::string(text.substr(open + 1, close - open - 1))));
    text.remove_prefix(close + 1);
  }
  return with_percents(filled.append(text));
}

std::string Conversion::pad(std::string text) const {
  const size_t missing = width - std::min(width, text.size());
  return text.insert(left ? text.size() : 0, missing, zeros && !left ? '0' : ' ');
}

Result<std::string> interpolate(std::string_view text, const Lookup& value, std::vector<std::string>& kept) {
  std::string result;
  for (size_t percent = text.find('%'); percent != std::string::npos; percent = text.find('%')) {
    result += text.substr(0, percent);
    text.remove_prefix(percent);
    size_t length = conversion_length(text);
    std::optional<std::string> filled;
    if (text.starts_with("%%")) {
      length = 2;
      filled = "%";
    } else if (length > 0) {
      const size_t close = text.find(')');
      const std::string_view spec = text.substr(close + 1, length - close - 2);
      const Conversion conversion{.width = static_cast<size_t>(std::abs(to_integer(spec).value_or(0))),
                                  .left = spec.starts_with('-'),
                                  .zeros = spec.starts_with('0') && text[length - 1] != 's'};
      filled = KUME_TRY(value(std::string(text.substr(2, close - 2)), conversion));
    } else {
      length = placeholder_length(text);
    }
    result += filled ? *filled : replace_all(kept.emplace_back(text.substr(0, length)), "%", kKeptPercent);
    if (result.size() > kLongest) return error("the value expands past the limit of {}MiB", kLongest >> 20);
    text.remove_prefix(length);
  }
  return result.append(text);
}

bool starts_with_placeholder(std::string_view text) { return text.starts_with(kKeptPercent); }

Result<Pairs> parse_environment(std::string text, const ValueHolding& value_holding) {
  // A variable that stands for a whole value, or for whole pairs, may bring its own quotes and commas.
  char open_quote = 0;
  char previous = ',';
  for (size_t at = 0; at < text.size() && text.size() <= kLongest; ++at) {
    if (text[at] == kOpen && !open_quote) write_out(text, at, previous == ',' ? "=" : "\"'", value_holding);
    const char c = text[at];
    if (c == open_quote || (!open_quote && is_quote(c))) open_quote = open_quote ? '\0' : c;
    if (kBlanks.find(c) == std::string::npos) previous = c;
  }
  const std::vector<std::string_view> tokens = KUME_TRY(tokenize(text));
  Pairs pairs;
  // Whatever token follows a pair is taken for its comma.
  for (size_t i = 0; i < tokens.size(); i += 4) {
    if (i + 2 >= tokens.size() || tokens[i + 1] != "=" || has_marks(tokens[i])) {
      return error("supervisord itself refuses this: write NAME=\"value\", with commas between the pairs");
    }
    std::string_view value = tokens[i + 2];
    while (!value.empty() && is_quote(value.front())) value.remove_prefix(1);
    while (!value.empty() && is_quote(value.back())) value.remove_suffix(1);
    pairs.emplace_back(with_percents(tokens[i]), value);
  }
  return pairs;
}

Result<std::string> translate_command(std::string text, const ValueHolding& value_holding) {
  std::vector<Word> words;
  bool scope = false;
  bool splits = false;  // a variable stands outside quotes, so its value may be several words
  char open_quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == kOpen && open_quote) write_out(text, i, open_quote == '"' ? "\"\\" : "'", value_holding);
    if (text.size() > kLongest) return error("the value expands past the limit of {}MiB", kLongest >> 20);
    const char c = text[i];
    if (!open_quote && kBlanks.find(c) != std::string::npos) {
      scope = false;
      continue;
    }
    if (!std::exchange(scope, true)) words.emplace_back();
    Word& word = words.back();
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (c == kOpen) {
      const std::string variable(text.substr(i, text.find(kClose, i) + 1 - i));
      word.text += variable;
      const bool bare = !open_quote && variable != marked("KUME_WORKER");
      word.quoted +=
          bare ? replace_all(variable, {&kClose, 1}, std::string(":split") + kClose) : '"' + variable + '"';
      splits |= bare;
      i += variable.size() - 1;
    } else if (c == open_quote || (!open_quote && is_quote(c))) {
      open_quote = open_quote ? '\0' : c;
    } else if (c == '\\' && (!open_quote || (open_quote == '"' && (next == '"' || next == '\\')))) {
      if (next == '\0') return error("the command ends in a backslash");
      if (next != kOpen) word.add(text[++i]);
    } else {
      word.add(c);
    }
  }
  if (open_quote) return unclosed(open_quote);
  if (words.empty()) return error("the command is empty");
  std::vector<std::string> written;
  written.reserve(words.size());
  for (const Word& word : words)
    written.push_back(to_template(!splits ? word.text : word.text.empty() ? "''" : word.quoted));
  return splits ? scalar(join(written, " ")) : command(written);
}

}  // namespace kume::importer
