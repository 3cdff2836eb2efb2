#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/result.h"

namespace kume::config {

// The URL of a webhook (http, https) or a mail server (smtp, smtps).
struct NotifyUrl {
  bool mail = false;
  bool tls = false;  // from the first byte
  std::string user;  // these two are decoded
  std::string password;
  std::string authority;  // the host and port, as written
  std::string host;       // without brackets
  uint16_t port = 0;
  std::string target;  // the path and query, as written

  bool is_loopback() const;
};

// The URL is a secret, so an error quotes no part of it.
Result<NotifyUrl> parse_notify_url(std::string_view text);

}  // namespace kume::config
