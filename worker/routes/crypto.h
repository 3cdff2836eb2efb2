#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kume::routes {

struct ScryptCost {
  uint64_t n, r, p;
};

// 32 bytes, in hex; nothing if OpenSSL refuses the cost or memory runs out.
std::optional<std::string> scrypt(std::string_view password, std::string_view salt, ScryptCost cost);

}  // namespace kume::routes
