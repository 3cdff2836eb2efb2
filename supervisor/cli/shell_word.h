#pragma once

#include <string>

#include "config/text.h"

namespace kume::cli {

// The text as one word of a command that the user may paste.
inline std::string shell_word(const std::string& text) {
  const bool plain = !text.empty() && text.find_first_of(" \t\n\"'\\`$&|;<>()*?[#~!") == std::string::npos;
  return plain ? text : "'" + config::replace_all(text, "'", "'\\''") + "'";
}

}  // namespace kume::cli
