#pragma once

#include <functional>

#include "net/exchange.h"
#include "net/tls.h"

namespace kume::net {

struct HttpHooks {
  std::function<void(Exchange&)> handle;
  std::function<void(bool priority)> on_activity;  // called as each request ends, and by Exchange::prioritize
};

// Answers the requests on a blocking socket until the client leaves, errs or stalls. The socket stays open.
void serve_http(int socket, const Tls* tls, const HttpHooks& hooks);

}  // namespace kume::net
