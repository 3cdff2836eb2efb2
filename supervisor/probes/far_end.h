#pragma once

#include <cstdint>

#include "os/sock_diag.h"

namespace kume::probes {

// The server's end of a connection that we made to this machine.
struct FarEnd {
  uint64_t inode = 0;     // 0 until it is accepted, and again once it is closed
  bool deferred = false;  // under TCP_DEFER_ACCEPT, it is not offered to anyone until a byte arrives
};

Result<FarEnd> far_end(const os::SockDiag& kernel, int socket);

}  // namespace kume::probes
