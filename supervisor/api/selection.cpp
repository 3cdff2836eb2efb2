#include "api/selection.h"

#include <fnmatch.h>

#include <algorithm>

namespace kume::api {
bool matches(const std::string& glob, const std::string& name) {
  return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

bool is_selected(const std::vector<std::string>& globs, const std::string& name) {
  return globs.empty() || std::any_of(globs.begin(), globs.end(),
                                      [&](const std::string& glob) { return matches(glob, name); });
}

Result<> check_selection(const std::vector<std::string>& globs, const std::vector<std::string>& names) {
  constexpr size_t kListed = 12;
  for (const std::string& glob : globs) {
    if (std::any_of(names.begin(), names.end(), [&](const auto& name) { return matches(glob, name); }))
      continue;
    std::string known = names.empty() ? "none" : "";
    for (size_t i = 0; i < std::min(names.size(), kListed); ++i) known += (i > 0 ? ", " : "") + names[i];
    if (names.size() > kListed) known += fmt::format(" and {} more", names.size() - kListed);
    return error("no service matches \"{}\"; the services are: {}", glob, known);
  }
  return {};
}

}  // namespace kume::api
