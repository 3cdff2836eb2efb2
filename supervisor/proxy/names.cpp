#include "proxy/names.h"

#include <fmt/core.h>

#include "config/text.h"

namespace kume::proxy {

std::string escaped(std::string_view service) {
  std::string name;
  for (const char c : service) {
    const bool plain =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
    name += plain ? std::string(1, c) : fmt::format(":{:02x}", static_cast<unsigned char>(c));
  }
  return name;
}

std::string unescaped(std::string_view name) {
  std::string service;
  for (size_t at = 0; at < name.size(); at += name[at] == ':' ? 3 : 1)
    service += name[at] == ':'
                   ? static_cast<char>(config::to_integer(name.substr(at + 1, 2), 16).value_or('?'))
                   : name[at];
  return service;
}

}  // namespace kume::proxy
