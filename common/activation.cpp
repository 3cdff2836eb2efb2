#include "common/activation.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/environment.h"

namespace kume {

Result<std::vector<Fd>> take_activated_listeners() {
  constexpr int kFirstFd = 3;
  std::vector<Fd> listeners;
  if (whole_number(environment("LISTEN_PID")) != static_cast<uint64_t>(::getpid())) return listeners;
  const auto count = whole_number(environment("LISTEN_FDS"));
  if (!count) return error("LISTEN_FDS is \"{}\", which is not a number", environment("LISTEN_FDS"));
  for (int fd = kFirstFd; listeners.size() < *count; ++fd) {
    int listening = 0;
    socklen_t size = sizeof listening;
    if (::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0) {
      return errno_error("cannot use fd {}, passed by LISTEN_FDS", fd);
    }
    if (listening == 0) return error("fd {}, passed by LISTEN_FDS, is not a listening socket", fd);
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    ::fcntl(fd, F_SETFL, O_NONBLOCK);
    listeners.emplace_back(fd);
  }
  return listeners;
}

}  // namespace kume
