#include "proxy/names.h"

#include <fmt/core.h>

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

}  // namespace kume::proxy
