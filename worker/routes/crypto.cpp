#include "routes/crypto.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <span>

namespace kume::routes {
namespace {

std::string hex(std::span<const unsigned char> bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

std::optional<std::string> scrypt(std::string_view password, std::string_view salt, ScryptCost cost) {
  constexpr uint64_t kMaxMemory = uint64_t{257} << 20;  // OpenSSL's own limit is 32 MiB
  unsigned char key[32];
  if (::EVP_PBE_scrypt(password.data(), password.size(), reinterpret_cast<const unsigned char*>(salt.data()),
                       salt.size(), cost.n, cost.r, cost.p, kMaxMemory, key, sizeof key) != 1) {
    return std::nullopt;
  }
  return hex(key);
}

}  // namespace kume::routes
