#pragma once

#include <cstdint>

#include "os/sock_diag.h"

namespace kume::probes {

// The server's socket for a connection that we made to this machine.
struct ServerSocket {
  uint64_t inode = 0;     // 0 until it is accepted, and again once it is closed
  bool deferred = false;  // TCP_DEFER_ACCEPT holds it back from accept until a byte arrives
};

Result<ServerSocket> find_server_socket(const os::SockDiag& kernel, int socket);

}  // namespace kume::probes
