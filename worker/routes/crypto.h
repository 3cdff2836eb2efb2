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

// In hex.
std::string sha256(std::string_view text);

// 256 random bits, in hex; nothing if the system has none to give.
std::optional<std::string> random_token();

// Takes as long wherever they differ.
bool same_secret(std::string_view first, std::string_view second);

}  // namespace kume::routes
