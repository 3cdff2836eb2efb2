#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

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
  std::vector<Fd> fds;

  // Whether one of its lines is exactly this, such as READY=1.
  bool says(std::string_view assignment) const;
  // The rest of the first line that starts so.
  std::optional<std::string_view> after(std::string_view start) const;
};

// Hands a bounded number of waiting datagrams to `handle`. Anyone can write to the socket, so only those
// from a process that `acts_for` the worker count. A datagram leaves the socket only after
// `handle` returns, so our own death cannot lose it.
void read_notifications(int socket, pid_t worker, uid_t user,
                        const std::function<void(const Notification&)>& handle);

}  // namespace kume::os
