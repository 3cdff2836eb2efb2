#pragma once

#include <memory>
#include <string>

#include "common/result.h"
#include "net/transport.h"

// TLS lives in a module, so that a supervisor that does not use it never pays for loading OpenSSL.
namespace kume::net {

class Tls {
 public:
  virtual ~Tls() = default;
  // A client's end, which asks for `host` unless that is empty, and trusts any certificate.
  virtual std::unique_ptr<Transport> connect(int socket, const std::string& host) const = 0;
};

// What the module exports. It gives null, and says why, if the PEM files cannot be used.
using TlsFactory = Tls*(const std::string& cert, const std::string& key, std::string& failure);
inline constexpr const char* kTlsFactory = "kume_open_tls_4";

// A `cert` and `key` are only checked, and may be empty. The error names neither file.
Result<std::shared_ptr<const Tls>> load_tls(const std::string& cert, const std::string& key);

}  // namespace kume::net
