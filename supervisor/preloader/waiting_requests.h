#pragma once

#include "preloader/open_connections.h"

namespace kume::preloader {

// How many of a worker's connections have an HTTP request whose answer has not begun. Bytes that the program
// has not read count as a request on an `http://` listener, or if it `speaks_http`.
uint32_t count_waiting_requests(preload::ConnectionTable& table, OpenConnections::Listeners listeners,
                                OpenConnections& open, bool speaks_http);

}  // namespace kume::preloader
