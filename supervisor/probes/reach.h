#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "probes/dial.h"
#include "probes/prober.h"

namespace kume::probes {

struct Connection {
  Fd socket;
  size_t sent = 0;  // bytes of the greeting
};

// Gets connections to particular workers through listeners that they share. Probes that run at the same
// time draw on the same connections, so their load on a service does not multiply.
class Switchboard {
 public:
  // Connects until the worker in question is the one that accepts, for at most the probe's timeout. The
  // others see connections that close without a request. `greeting` is the request's first byte, for a
  // listener that offers a connection to no one before it has some data. Any thread may call this.
  std::variant<Connection, Verdict> reach(const Request& request, const SocketAddress& address,
                                          std::string_view greeting, const Waiter& waiter);

 private:
  class Search;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Search>> searches_;  // by address and greeting
};

}  // namespace kume::probes
