#pragma once

#include <sys/socket.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

// Unix sockets, and messages that carry descriptors. Every fd made here is non-blocking and close-on-exec.
namespace kume::os {

inline constexpr size_t kMaxMessageFds = 64;

Result<Fd> connect_unix(const std::string& path);
// A stream socket that only its owner and root can reach. It replaces whatever is at the path.
Result<Fd> listen_unix(const std::string& path);
Result<std::pair<Fd, Fd>> stream_pair();
ucred peer_credentials(int socket);

// As send(2). The fds travel with the first byte.
ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const int> fds);

struct Received {
  ssize_t size = 0;  // as from recv(2)
  std::vector<Fd> fds;
  std::optional<ucred> sender;  // under SO_PASSCRED
  bool truncated = false;       // bytes or fds were left out
};
Received receive_with_fds(int socket, std::span<char> buffer, int flags = 0);

// Waits until `fd` has one of the poll(2) events. False at the timeout.
bool wait_for(int fd, short events, int timeout_ms);

}  // namespace kume::os
