#pragma once

#include "net/exchange.h"
#include "net/http_client.h"

namespace kume::net {

// Passes a request on over a connected client, with `headers` in place of its own, and the answer back as it
// comes. It gives up when the client has gone, and on a GET whose answer does not
// begin in time. After an error, nothing has been sent to the client.
Result<> forward(Exchange& exchange, HttpClient& upstream, std::string headers);

}  // namespace kume::net
