#pragma once

#include <functional>

#include "control/exchange.h"
#include "control/tls.h"

namespace kume::control {

struct HttpHooks {
  std::function<void(Exchange&)> handle;
  std::function<void(bool favoured)> mark;  // as each request ends, and at Exchange::favour
};

// Answers the requests on a blocking socket until the client leaves, errs or stalls. The socket stays open.
void serve_http(int socket, const Tls* tls, const HttpHooks& hooks);

}  // namespace kume::control
