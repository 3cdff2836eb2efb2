#include "preloader/activation.h"

#include <algorithm>
#include <cctype>

namespace kume::preloader {
namespace {

// Whether the text has the word, and not as a part of a longer name, number or path.
bool has_word(std::string_view text, std::string_view word) {
  const auto continues = [&](size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_' || text[at] == '.');
  };
  for (size_t at = 0; (at = text.find(word, at)) != std::string_view::npos; ++at) {
    if (!continues(at - 1) && !continues(at + word.size())) return true;
  }
  return false;
}

}  // namespace

bool names_a_listener(std::span<const std::string> arguments, const config::Process& process) {
  std::vector<std::string> words;
  if (process.command.shell) words = {"$PORT", "${PORT"};
  for (const config::Listen& listen : process.listen) {
    const Address& address = listen.address;
    words.push_back(address.is_unix() ? address.path.substr(address.path.rfind('/') + 1)
                                      : std::to_string(address.port));
  }
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return std::ranges::any_of(words, [&](const std::string& word) { return has_word(argument, word); });
  });
}

}  // namespace kume::preloader
