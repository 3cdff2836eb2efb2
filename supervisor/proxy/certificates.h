#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "config/spec.h"

namespace kume::proxy {

// The PEM blocks of `text` and nothing else, so that no line of it can be taken for a command to HAProxy.
std::string pem_blocks(std::string_view text);

// The chain and its key, as one PEM text. The error's code is ENOENT if a file is missing.
Result<std::string> read_certificate(const config::Certificate& source);

// Whether OpenSSL can serve with what `read_certificate` gave.
Result<> check_certificate(const config::Certificate& source, const std::string& pem);

}  // namespace kume::proxy
