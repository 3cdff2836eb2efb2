#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"
#include "os/unix_socket.h"

// The receiving end of systemd's notification protocol. Each worker has a socket of its own.
namespace kume::os {

struct NotifySocket {
  Fd fd;
  std::string name;  // for NOTIFY_SOCKET
};
// Some clients know only paths, so it is bound to `path`, which the caller removes. If that is empty or
// cannot be made, it gets an abstract name, which is the same in every chroot and mount namespace.
Result<NotifySocket> open_notify_socket(const std::string& path = "");

// The name of one that has an abstract name, with its leading `@`.
std::string abstract_name(int socket);

struct Notification {
  std::string_view text;

  // Whether one of its lines is exactly this, such as READY=1.
  bool says(std::string_view assignment) const;
  // The rest of the first line that starts so.
  std::optional<std::string_view> after(std::string_view start) const;
};

// Anyone can write to the socket, so only a whole datagram from a process that `acts_for` the worker counts.
bool is_from_worker(const Received& received, pid_t worker, uid_t user);

}  // namespace kume::os
