#include "import/unit_file.h"

#include "config/text.h"

namespace kume::importer {

using namespace config;

Result<UnitFile> UnitFile::read(const Source& source) {
  UnitFile unit;
  unit.name_ = source.path.substr(source.path.rfind('/') + 1);
  KUME_TRY(unit.add(source));
  const std::vector<std::string> drop_ins = KUME_TRY(matching_files(source.path + ".d", "*.conf"));
  for (const std::string& path : drop_ins) {
    const Source drop_in = KUME_TRY(read_source(path));
    KUME_TRY(unit.add(drop_in));
  }
  return unit;
}

Result<> UnitFile::add(const Source& source) {
  Problems problems;
  std::string line;
  const std::string_view text = source.text;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view part = trim(raw);
    if (part.starts_with('#') || part.starts_with(';')) continue;
    line += part;
    if (line.ends_with('\\') && raw.end() != text.end()) {
      line.back() = ' ';
      continue;
    }
    const std::string whole = std::exchange(line, "");
    const size_t equals = whole.find('=');
    if (whole.empty() || (whole.starts_with('[') && whole.ends_with(']'))) continue;
    if (equals == std::string::npos || equals == 0) {
      problems.add({&source, static_cast<size_t>(raw.data() - text.data())},
                   "expected KEY=VALUE; a line that goes on must end in a backslash");
      continue;
    }
    std::vector<std::string>& values = values_[std::string(trim(std::string_view(whole).substr(0, equals)))];
    const std::string_view value = trim(std::string_view(whole).substr(equals + 1));
    value.empty() ? values.clear() : void(values.emplace_back(value));
  }
  return problems.empty() ? Result<>() : problems.error();
}

std::string UnitFile::fill_specifiers(std::string_view text) {
  const std::string stem = name_.substr(0, name_.rfind('.'));
  const size_t at = stem.find('@');
  const std::string instance = at == std::string::npos ? "" : stem.substr(at + 1);
  const std::map<char, std::string> known{
      {'%', "%"}, {'n', name_}, {'N', stem}, {'p', stem.substr(0, at)}, {'i', instance}};
  std::string filled;
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i] == '%' && i + 1 < text.size() ? text[i + 1] : '\0';
    if (known.contains(next) && (next != 'i' || !instance.empty())) {
      filled += known.at(text[++i]);
      continue;
    }
    if (std::isalpha(static_cast<unsigned char>(next)) != 0) unknown_specifiers_.insert({'%', next});
    filled += text[i];
  }
  return filled;
}

std::vector<std::string> UnitFile::all(const std::string& key) {
  used_.insert(key);
  std::vector<std::string> values = values_[key];
  for (std::string& value : values) value = fill_specifiers(value);
  return values;
}

std::string UnitFile::last(const std::string& key) {
  const std::vector<std::string> values = all(key);
  return values.empty() ? "" : values.back();
}

std::vector<std::string> UnitFile::unused() const {
  std::vector<std::string> keys;
  for (const auto& [key, values] : values_) {
    if (!values.empty() && !used_.contains(key)) keys.push_back(key);
  }
  return keys;
}

Result<std::vector<std::string>> unit_words(std::string_view value) {
  constexpr std::string_view kEscapes = "\\\"';abfnrstv";
  constexpr std::string_view kEscaped = "\\\"';\a\b\f\n\r \t\v";
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < value.size(); ++i) {
    const char c = value[i];
    const bool blank = open_quote == 0 && (c == ' ' || c == '\t');
    if (!std::exchange(in_word, !blank) && !blank) words.emplace_back();
    if (blank) continue;
    if (c == open_quote || (open_quote == 0 && (c == '"' || c == '\''))) {
      open_quote = open_quote == 0 ? c : '\0';
    } else if (c != '\\' || i + 1 == value.size()) {
      words.back() += c;
    } else if (const size_t known = kEscapes.find(value[++i]); known != std::string::npos) {
      words.back() += kEscaped[known];
    } else if (std::string_view("xuU0123").find(value[i]) != std::string::npos) {
      return error("write the character that \\{} stands for, as such escapes are not translated", value[i]);
    } else {
      words.back() += value.substr(i - 1, 2);
    }
  }
  if (open_quote != 0) return error("the quote {} is never closed", open_quote);
  return words;
}

}  // namespace kume::importer
