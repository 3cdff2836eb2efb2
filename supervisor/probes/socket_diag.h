#pragma once

#include <cstdint>

#include "common/fd.h"
#include "common/result.h"

namespace kume::probes {

// The server's end of a connection that we made to this machine.
struct FarEnd {
  uint64_t inode = 0;     // 0 until it is accepted, and again once it is closed
  bool deferred = false;  // under TCP_DEFER_ACCEPT, it is not offered to anyone until a byte arrives
};

// Asks the kernel, as `ss` does. It needs no privilege.
class SocketDiag {
 public:
  static Result<SocketDiag> open();
  Result<FarEnd> far_end(int socket) const;

 private:
  Fd netlink_;
};

}  // namespace kume::probes
