#include "config/globs.h"

#include "config/reader.h"
#include "config/text.h"

namespace kume::config {

constexpr size_t kMaxAlternatives = 256;

Result<std::vector<std::string>> expand_braces(const std::string& glob) {
  std::vector<std::string> expanded{""};
  for (std::string_view rest = glob;;) {
    const size_t open = rest.find('{');
    for (std::string& each : expanded) each += rest.substr(0, open);
    if (open == std::string_view::npos) return expanded;
    const size_t close = rest.find_first_of("{}", open + 1);
    if (close == std::string_view::npos || rest[close] == '{')
      return error("{} has a {{ that is nested or not closed; ? matches one in a name", quote(glob));
    std::vector<std::string> longer;
    for (const std::string_view choice : split(rest.substr(open + 1, close - open - 1), ',')) {
      for (const std::string& each : expanded) longer.push_back(each + std::string(choice));
      if (longer.size() > kMaxAlternatives)
        return error("{} has more than {} alternatives", quote(glob), kMaxAlternatives);
    }
    expanded = std::move(longer);
    rest.remove_prefix(close + 1);
  }
}

Result<> check_glob(const std::string& glob) {
  if (glob == "!") return error("\"!\" must be followed by the glob that it excludes");
  KUME_TRY(refuse_tilde(glob));
  KUME_TRY(expand_braces(glob));
  return {};
}

}  // namespace kume::config
