#include "routes/crypto.h"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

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

std::string sha256(std::string_view text) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  if (::SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest) == nullptr) {
    throw std::bad_alloc();
  }
  return hex(digest);
}

std::optional<std::string> random_token() {
  unsigned char bytes[32];
  if (::RAND_bytes(bytes, sizeof bytes) != 1) return std::nullopt;
  return hex(bytes);
}

bool same_secret(std::string_view first, std::string_view second) {
  return first.size() == second.size() && ::CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

}  // namespace kume::routes
