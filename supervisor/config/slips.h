#pragma once

#include <string_view>

#include "config/source.h"

// The slips that people make in typing or pasting a file, and what to tell them.
namespace kume::config {

inline constexpr size_t kMaxDepth = 32;  // of YAML's nesting

// Reports a no-break space where `KEY: VALUE` needs a plain one: before the key, or right after its colon.
// False if there is one.
bool screen_pasted_spaces(const Source& source, Problems& problems);

// Reports what must be found before yaml-cpp sees the text. False if there is any.
bool screen_yaml(const Source& source, Problems& problems);

// `; ` and the usual cure for yaml-cpp's complaint about the line at `place`.
std::string_view yaml_advice(std::string_view complaint, Place place);

}  // namespace kume::config
