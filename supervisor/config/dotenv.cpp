#include "config/dotenv.h"

#include <sys/stat.h>

#include <algorithm>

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

// Takes a value that starts with a quote. It may span lines.
Result<std::string> take_quoted(std::string_view& text, const Lookup& lookup) {
  const char mark = text[0];
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != mark; ++at) {
    if (mark == '"' && text[at] == '\\' && at + 1 < text.size()) {
      value += literal(unescape(text[++at]));
    } else {
      value += text[at];
    }
  }
  const bool closed = at < text.size();
  text.remove_prefix(closed ? at + 1 : at);
  if (!closed) return error("the quote {} is never closed", mark);
  const std::string_view after = trim(first_line(text));
  if (!after.empty() && after[0] != '#') {
    return error("text follows the closing quote; put the whole value in one pair of quotes");
  }
  if (mark == '\'') return value;
  return substitute(value, lookup);
}

// Takes what follows the `=`.
Result<std::string> take_value(std::string_view& text, const Lookup& lookup) {
  const std::string_view line = first_line(text);
  skip_spaces(text);
  if (text.starts_with('"') || text.starts_with('\'')) return take_quoted(text, lookup);
  return substitute(trim(line.substr(0, std::min(line.find(" #"), line.find("\t#")))), lookup);
}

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

void parse_dotenv(const Source& source, const Environment& inherited, Environment& values,
                  Problems& problems) {
  const Lookup lookup = [&](const std::string& name) { return find_variable(name, {&values, &inherited}); };
  size_t size = 0;
  for (std::string_view text = source.text; !text.empty();
       text.remove_prefix(std::min(first_line(text).size() + 1, text.size()))) {
    skip_spaces(text);
    if (text.empty() || text[0] == '\n' || text[0] == '#') continue;
    const Place place{&source, source.text.size() - text.size()};
    const bool exported = text.starts_with("export ") || text.starts_with("export\t");
    if (exported) text.remove_prefix(7);
    const size_t equals = first_line(text).find('=');
    const std::string name(trim(first_line(text).substr(0, equals)));
    if (exported && equals == std::string_view::npos && is_name(name)) continue;
    if (equals == std::string_view::npos || !is_name(name)) {
      problems.add(place, "expected NAME=value; put a value of several lines in quotes");
      continue;
    }
    text.remove_prefix(equals + 1);
    Result<std::string> value = take_value(text, lookup);
    if (!value) {
      problems.report(place, "{}: {}", name, value.error().message);
      continue;
    }
    size += value->size();
    if (size > kMaxFileSize) {
      return problems.report(place, "the values expand past the limit of {}MiB", kMaxFileSize >> 20);
    }
    values[name] = std::move(*value);
  }
}

}  // namespace kume::config
