#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "proxy/sites.h"

namespace kume::proxy {

// The PEM blocks of `text` and nothing else, so that no line of it can be taken for a command to HAProxy.
std::string pem_blocks(std::string_view text);

// Whether OpenSSL can serve with each of the service's certificates. They may be missing if an ACME client is
// to fetch them.
Result<> check_certificates(const config::Process& process);

// Brings the copy under `dir` up to date, and gives its text. After an error the last good copy stays.
Result<std::string> store_certificate(const StoredCertificate& certificate, const std::string& dir);

}  // namespace kume::proxy
