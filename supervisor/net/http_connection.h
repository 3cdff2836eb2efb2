#pragma once

#include "net/connections.h"
#include "net/exchange.h"

namespace kume::net {

// Answers a connection's requests until the client leaves, errs or stalls.
Connections::Service http_service(Handler handler);

}  // namespace kume::net
