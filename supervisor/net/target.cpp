#include "net/target.h"

#include <algorithm>

#include "common/percent.h"
#include "config/text.h"

namespace kume::net {
namespace {

// What stands before the first `separator`, and what after it.
std::pair<std::string_view, std::string_view> halves(std::string_view text, char separator) {
  const size_t at = std::min(text.find(separator), text.size());
  return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
}

}  // namespace

std::optional<Target> parse_target(std::string_view text) {
  auto [path, query] = halves(halves(text, '#').first, '?');
  // A proxy may send the whole URL.
  if (const size_t host = path.find("://"); !path.starts_with('/') && host != std::string_view::npos)
    path.remove_prefix(std::min(path.find('/', host + 3), path.size()));
  auto decoded = percent_decode(path);
  if (!decoded) return std::nullopt;
  Target target{*std::move(decoded)};
  const std::string pairs = config::replace_all(query, "+", " ");
  for (const std::string_view pair : config::split(pairs, '&')) {
    const auto [escaped_name, escaped_value] = halves(pair, '=');
    auto name = percent_decode(escaped_name);
    auto value = percent_decode(escaped_value);
    if (!name || !value) return std::nullopt;
    if (!pair.empty()) target.parameters.emplace(*std::move(name), *std::move(value));
  }
  return target;
}

std::string target_text(const Target& target) {
  std::string text = percent_encode(target.path, "%?#") + '?';
  for (const auto& [name, value] : target.parameters)
    text += percent_encode(name, "%&=+#") + '=' + percent_encode(value, "%&+#") + '&';
  text.pop_back();
  return text;
}

}  // namespace kume::net
