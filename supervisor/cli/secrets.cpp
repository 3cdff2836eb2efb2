#include "cli/secrets.h"

#include <algorithm>

#include "config/text.h"

namespace kume::cli {
namespace {

constexpr const char* kMask = "********";
constexpr size_t npos = std::string::npos;

bool names_secret(std::string_view name) {
  const std::string lowered = config::lower(name);
  const auto parts =
      config::split("pass pwd secret token key credential auth private dsn salt cookie sign hook", ' ');
  return name != "PWD" && name != "OLDPWD" &&
         std::ranges::any_of(parts, [&](std::string_view part) { return lowered.find(part) != npos; });
}

// Long, with both letters and digits, and no path.
bool looks_random(std::string_view word) {
  const auto has = [&](int (*kind)(int)) {
    return std::ranges::any_of(word, [&](unsigned char c) { return kind(c); });
  };
  return word.size() >= 20 && has(std::isdigit) && has(std::isalpha) && !word.starts_with('/') &&
         word.find(":/") == npos && word.find_first_of("${") == npos;
}

std::string mask_word(std::string_view word) {
  // A URL's password may hold any character, so this takes the last `@`.
  if (const size_t host = word.rfind('@'), scheme = word.find("://"); host != npos && scheme < host)
    return fmt::format("{}{}@{}", word.substr(0, scheme + 3), kMask, mask_word(word.substr(host + 1)));
  if (const size_t equals = word.find('='); equals != npos && equals + 2 < word.size()) {
    const std::string_view name = word.substr(0, equals + 1);
    return std::string(name) + (names_secret(name) ? kMask : mask_word(word.substr(equals + 1)));
  }
  return std::string(looks_random(word) ? kMask : word);
}

}  // namespace

std::string mask_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_value = false;
  char open_quote = 0;
  for (const std::string_view word : config::split(text, ' ')) {
    if (open_quote != 0) {  // the rest of a secret with spaces
      if (word.find(open_quote) != npos) open_quote = 0;
      continue;
    }
    words.push_back(is_value && !word.starts_with("--") ? kMask : mask_word(word));
    const size_t quote = word.find_first_of("'\"");
    if (words.back().ends_with(kMask) && quote != npos && word.rfind(word[quote]) == quote)
      open_quote = word[quote];
    is_value = (word.starts_with('-') && word.find('=') == npos && names_secret(word)) || word == "Bearer";
  }
  return config::join(words, " ");
}

config::Environment mask_variables(const config::Environment& variables,
                                   const config::Environment& env_files) {
  constexpr size_t kShortest = 6;  // a shorter value turns up in others by chance
  std::vector<std::string> secrets;
  for (const auto& [name, value] : env_files) secrets.push_back(value);
  for (const auto& [name, value] : variables) {
    if (names_secret(name)) secrets.push_back(value);
  }
  std::ranges::sort(secrets, std::greater(), &std::string::size);
  config::Environment shown = variables;
  for (auto& [name, value] : shown) {
    if (!value.empty() && (names_secret(name) || env_files.contains(name))) value = kMask;
    for (const std::string& secret : secrets) {
      if (secret.size() >= kShortest) value = config::replace_all(value, secret, kMask);
    }
    value = mask_words(value);
  }
  return shown;
}

}  // namespace kume::cli
