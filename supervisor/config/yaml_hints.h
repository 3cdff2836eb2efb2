#pragma once

#include <string_view>

#include "config/source.h"

// Detects common mistakes in typing or pasting YAML, and says how to fix them.
namespace kume::config {

inline constexpr size_t kMaxDepth = 32;  // of YAML's nesting

// Reports a no-break space where `KEY: VALUE` needs a plain one: before the key, or right after its colon.
// False if there is one.
bool check_pasted_spaces(const Source& source, Problems& problems);

// Reports input that yaml-cpp would mishandle: no-break spaces, control characters and extreme nesting. False
// if there is any.
bool check_yaml_text(const Source& source, Problems& problems);

// Advice to append to yaml-cpp's error about the line at `place`. It starts with `; `.
std::string_view yaml_advice(std::string_view complaint, Place place);

}  // namespace kume::config
