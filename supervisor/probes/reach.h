#pragma once

#include <variant>

#include "probes/dial.h"
#include "probes/prober.h"

namespace kume::probes {

struct Connection {
  Fd socket;
  size_t sent = 0;  // bytes of the greeting
};

// Connects to a shared listener until the worker in question is the one that accepts, for at most the
// probe's timeout. The others see connections that close without a request. `greeting` is the request's
// first byte, for a listener that offers a connection to no one before it has some data.
std::variant<Connection, Verdict> reach_worker(const Request& request, const SocketAddress& address,
                                               std::string_view greeting, const Waiter& waiter);

}  // namespace kume::probes
