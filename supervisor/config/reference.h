#pragma once

#include <string>

// The configuration's keys, described from the declarations that parse them. Both end in a newline.
namespace kume::config {

std::string json_schema();
std::string reference_markdown();

}  // namespace kume::config
