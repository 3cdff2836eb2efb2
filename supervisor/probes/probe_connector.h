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
  size_t sent = 0;  // bytes of the request that have been sent already: 0 or 1
};

// Connects a probe to one particular worker, through a listener that several workers accept from. Probes that
// run at the same time share the attempts, so their load on a service does not multiply.
class ProbeConnector {
 public:
  // Connects repeatedly until the worker in `request` is the one that accepts, for at most the probe's
  // timeout. Other workers see connections that close without a request. `first_byte` of the request is sent
  // early if the listener has TCP_DEFER_ACCEPT. Any thread may call this.
  std::variant<Connection, Verdict> connect(const Request& request, const SocketAddress& address,
                                            std::string_view first_byte, const Waiter& waiter);

 private:
  class Search;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Search>> searches_;  // by address and first byte
};

}  // namespace kume::probes
