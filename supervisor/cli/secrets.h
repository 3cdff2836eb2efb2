#pragma once

#include <string>
#include <string_view>

#include "config/spec.h"

// Hides what may be a secret from text that is about to be shown.
namespace kume::cli {

// Masks the values of variables that come from `env_files`, or whose name or value suggests a secret, and
// those values wherever else they occur.
config::Environment mask_variables(const config::Environment& variables,
                                   const config::Environment& env_files);

// Masks the passwords in URLs, words that look random, and the values of options such as --token.
std::string mask_words(std::string_view text);

}  // namespace kume::cli
