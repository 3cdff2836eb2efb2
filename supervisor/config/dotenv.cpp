#include "config/dotenv.h"

#include <sys/stat.h>

#include <algorithm>

#include "config/shell_syntax.h"
#include "config/templates.h"
#include "config/text.h"

namespace kume::config {
namespace {

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string unescape(char c) {
  switch (c) {
    case 'n':
      return "\n";
    case 'r':
      return "\r";
    case 't':
      return "\t";
    case '\n':
      return "";
    case '"':
    case '\\':
    case '$':
    case '`':
      return {c};
    default:
      return {'\\', c};
  }
}

// The template for a value. A `$` is text unless it begins a `${...}`, which `$${...}` escapes.
std::string to_template(std::string_view value, bool has_escapes) {
  const size_t last_brace = value.rfind('}');
  std::string result;
  for (size_t at = 0; at < value.size(); ++at) {
    if (has_escapes && value[at] == '\\' && at + 1 < value.size()) {
      result += literal(unescape(value[++at]));
    } else if (value[at] == '$') {
      const size_t end = std::min(value.find_first_not_of('$', at), value.size());
      const std::string_view dollars = value.substr(at, end - at);
      const bool opens = value.substr(end).starts_with('{') && last_brace != value.npos && last_brace > end;
      // A lone `$` is not doubled, so that `$NAME` can be told from an escaped `$$NAME`.
      const bool alone = dollars.size() == 1 && value.substr(end).find_first_of("{\\") != 0;
      result += opens || alone ? std::string(dollars) : literal(dollars);
      at = end - 1;
    } else {
      result += value[at];
    }
  }
  return result;
}

bool is_comment_or_blank(std::string_view text) { return trim(text).empty() || trim(text)[0] == '#'; }

// The offset of the quote that closes the one at the start, or npos.
size_t closing_quote(std::string_view text) {
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == text[0]) return at;
    if (text[0] == '"' && text[at] == '\\') ++at;
  }
  return text.npos;
}

// Takes what follows the `=`, and gives its template. A value in quotes may span lines.
Result<std::string> take_value(std::string_view& text) {
  const std::string_view line = first_line(text);
  skip_spaces(text);
  const char mark = text.empty() ? '\0' : text[0];
  const size_t close = mark == '"' || mark == '\'' || mark == '`' ? closing_quote(text) : text.npos;
  const bool whole = close != text.npos && is_comment_or_blank(first_line(text.substr(close + 1)));
  // A backtick is a quote only around the whole value.
  if (!whole && mark != '"' && mark != '\'')
    return to_template(trim(line.substr(0, std::min(line.find(" #"), line.find("\t#")))), false);
  const std::string_view value = text.substr(1, close - 1);
  text.remove_prefix(close == text.npos ? text.size() : close + 1);
  if (close == text.npos) return error("the quote {} is never closed", mark);
  if (!whole) return error("text follows the closing quote; put the whole value in one pair of quotes");
  return mark == '"' ? to_template(value, true) : literal(value);
}

// The offset of the line's `=`, or of the colon in `NAME: value`.
size_t find_separator(std::string_view line) { return std::min(line.find('='), line.find(": ")); }

bool is_name(std::string_view name) {
  return is_variable_name(replace_all(replace_all(name, ".", "_"), "-", "_"));
}

}  // namespace

Result<Source> read_env_source(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode))
    return error("{} is a pipe, but an env file is read more than once", path);
  return read_source(path);
}

void parse_dotenv(const Source& source, const Environment& inherited, Environment& values, Problems& problems,
                  Problems* warnings) {
  const Lookup lookup = [&](const std::string& name) { return find_variable(name, {&values, &inherited}); };
  size_t size = 0;
  for (std::string_view text = source.text; !text.empty();
       text.remove_prefix(std::min(first_line(text).size() + 1, text.size()))) {
    skip_spaces(text);
    if (text.empty() || text[0] == '\n' || text[0] == '#' || text[0] == ';') continue;
    const Place place{&source, source.text.size() - text.size()};
    const bool exported = text.starts_with("export ") || text.starts_with("export\t");
    if (exported) text.remove_prefix(7);
    const size_t equals = find_separator(first_line(text));
    const std::string name(trim(first_line(text).substr(0, equals)));
    if (exported && equals == std::string_view::npos && is_name(name)) continue;
    if (equals == std::string_view::npos || !is_name(name)) {
      problems.add(place, "expected NAME=value; put a value of several lines in quotes");
      continue;
    }
    text.remove_prefix(equals + 1);
    const Result<std::string> written = take_value(text);
    if (!written) {
      problems.report(place, "{}: {}", name, written.error().message);
      continue;
    }
    Result<std::string> value = substitute(*written, lookup);
    if (!value) {
      problems.report(place, "{}: {}; single quotes keep a value as typed", name, value.error().message);
      continue;
    }
    if (warnings != nullptr) {
      for (const std::string& warning :
           shell_syntax_in_value(*written, lookup, "put the value in single quotes"))
        warnings->report(place, "warning: {}: {}", name, warning);
    }
    size += value->size();
    if (size > kMaxFileSize) {
      return problems.report(place, "the values expand past the limit of {}MiB", kMaxFileSize >> 20);
    }
    values[name] = std::move(*value);
  }
}

}  // namespace kume::config
