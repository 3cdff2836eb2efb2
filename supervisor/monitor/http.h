#pragma once

#include <atomic>
#include <string>

#include "common/result.h"
#include "net/connections.h"
#include "net/exchange.h"

namespace kume::monitor {

// Serves HTTP with Poco; over TLS if `cert` and `key` hold PEM text. Once `ending` is set, each answer is its
// connection's last.
Result<net::Connections::Service> http_service(net::Handler handler, const std::atomic<bool>& ending,
                                               const std::string& cert, const std::string& key);

}  // namespace kume::monitor
