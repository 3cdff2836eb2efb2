#pragma once

#include <optional>
#include <vector>

#include "common/address.h"
#include "common/fd.h"

namespace kume::http {

struct Listeners {
  std::vector<Fd> sockets;
  bool shared = false;  // other processes may accept from them too
};

// The sockets passed by activation if there are any, or else a new one at `address`.
Result<Listeners> open_listeners(const Address& address);

}  // namespace kume::http
