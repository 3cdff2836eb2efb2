#include "os/listener.h"

#include <fcntl.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "common/file.h"
#include "os/sock_diag.h"
#include "os/unix_socket.h"

namespace kume::os {
namespace {

void set_option(int socket, int level, int name, int value) {
  ::setsockopt(socket, level, name, &value, sizeof value);
}

std::string path_of(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

struct stat status_of(const Fd& fd) {
  struct stat status{};
  ::fstat(fd.get(), &status);
  return status;
}

Error cannot_listen(const Address& address) {
  Error failure = errno_error("cannot listen on {}", address.text());
  if (failure.code == EADDRINUSE)
    failure.message += "; stop the program that has it, or choose another address";
  if (failure.code == EACCES && !address.is_unix())
    failure.message += "; a low port needs root or CAP_NET_BIND_SERVICE";
  return failure;
}

Result<uint32_t> unix_queue_length(const Fd& socket) {
  return KUME_TRY(SockDiag::open()).unix_attribute(socket.get(), UDIAG_SHOW_RQLEN, UNIX_DIAG_RQLEN);
}

}  // namespace

Result<Listener> Listener::open(const ListenerOptions& options, const std::vector<int>& siblings) {
  Listener listener;
  listener.options_ = options;
  if (!options.address.is_unix()) {
    KUME_TRY(listener.bind_tcp(siblings));
    return listener;
  }
  const std::string parent = std::filesystem::path(options.address.path).parent_path();
  KUME_TRY(make_directories(parent, 0755));
  listener.directory_ = std::make_shared<Fd>(::open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!*listener.directory_) return errno_error("cannot open the directory {}", parent);
  struct stat found{};
  if (::fstatat(listener.directory(), listener.name().c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0) {
    if (!S_ISSOCK(found.st_mode))
      return error("cannot listen on {}: a file that is not a socket is there", options.address.text());
    const auto other = connect_unix(options.address.path);
    errno = EADDRINUSE;
    if (other || other.error().code != ECONNREFUSED) return cannot_listen(options.address);
  }
  KUME_TRY(listener.bind_unix());
  return listener;
}

Listener Listener::adopt(const ListenerOptions& options, NamedFds fds) {
  Listener listener;
  listener.options_ = options;
  listener.socket_ = std::make_shared<Fd>(std::move(fds["socket"]));
  listener.directory_ = std::make_shared<Fd>(std::move(fds["directory"]));
  listener.node_ = std::make_shared<Fd>(std::move(fds["node"]));
  ::fcntl(listener.fd(), F_SETFL, O_NONBLOCK);
  if (!options.address.is_unix()) set_option(listener.fd(), IPPROTO_TCP, TCP_NODELAY, 1);
  return listener;
}

BorrowedFds Listener::fds() const {
  if (!*node_) return {{"socket", fd()}};
  return {{"socket", fd()}, {"directory", directory()}, {"node", node()}};
}

Result<> Listener::bind_tcp(const std::vector<int>& siblings) {
  const SocketAddress address = KUME_TRY(socket_address(options_.address));
  socket_ = std::make_shared<Fd>(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!*socket_) return cannot_listen(options_.address);
  set_option(fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(fd(), IPPROTO_TCP, TCP_NODELAY, 1);  // accepted sockets inherit it
  if (address.family() == AF_INET6) set_option(fd(), IPPROTO_IPV6, IPV6_V6ONLY, options_.v6_only ? 1 : 0);

  // SO_REUSEPORT, for this moment only, lets an address move while its old socket still serves.
  const auto share_port = [&](int on) {
    for (const int sibling : siblings) set_option(sibling, SOL_SOCKET, SO_REUSEPORT, on);
    if (!siblings.empty()) set_option(fd(), SOL_SOCKET, SO_REUSEPORT, on);
  };
  share_port(1);
  Result<> outcome;
  if (::bind(fd(), address.get(), address.size) != 0 || ::listen(fd(), options_.backlog) != 0) {
    outcome = cannot_listen(options_.address);
  }
  share_port(0);
  return outcome;
}

// The file gets a second, hidden name, from which a removed path is restored with the same socket.
Result<> Listener::bind_unix() {
  // The real path is what programs expect of getsockname, but it must still lead to our directory.
  struct stat parent{};
  ::stat(std::filesystem::path(options_.address.path).parent_path().c_str(), &parent);
  const struct stat held = status_of(*directory_);
  if (parent.st_ino != held.st_ino || parent.st_dev != held.st_dev) {
    return error("cannot listen on {}: its directory was removed or replaced; stop and start the service",
                 options_.address.text());
  }
  const SocketAddress address = KUME_TRY(socket_address(options_.address));
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  ::unlinkat(directory(), name().c_str(), 0);
  if (!socket || ::bind(socket.get(), address.get(), address.size) != 0)
    return cannot_listen(options_.address);
  Fd file(::openat(directory(), name().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  const struct stat made = status_of(file);
  if (!S_ISSOCK(made.st_mode) || made.st_uid != ::geteuid() || made.st_nlink != 1) {
    return error("cannot listen on {}: another program replaced the file", options_.address.text());
  }
  socket_ = std::make_shared<Fd>(std::move(socket));
  node_ = std::make_shared<Fd>(std::move(file));
  KUME_TRY(set_ownership());
  link_as(spare_name());
  if (::listen(fd(), options_.backlog) != 0) return cannot_listen(options_.address);
  return {};
}

Result<> Listener::set_ownership() {
  const struct stat now = status_of(*node_);
  const bool owned = now.st_uid == options_.uid && now.st_gid == options_.gid;
  if ((!owned && ::fchownat(node(), "", options_.uid, options_.gid, AT_EMPTY_PATH) != 0) ||
      ((now.st_mode & ALLPERMS) != options_.mode && ::chmod(path_of(*node_).c_str(), options_.mode) != 0)) {
    return errno_error("cannot set the owner and mode of {}", options_.address.path);
  }
  return {};
}

bool Listener::is_linked(const std::string& entry) const {
  struct stat named{};
  return ::fstatat(directory(), entry.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         named.st_ino == status_of(*node_).st_ino;
}

bool Listener::link_as(const std::string& entry) const {
  ::unlinkat(directory(), entry.c_str(), 0);
  return ::linkat(AT_FDCWD, path_of(*node_).c_str(), directory(), entry.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

std::string Listener::name() const { return std::filesystem::path(options_.address.path).filename(); }

std::string Listener::spare_name() const { return "." + name() + ".kume"; }

Result<Listener::Repair> Listener::repair() {
  const bool shut_down = wait_for(fd(), POLLRDHUP, 0);
  Repair done = shut_down ? Repair::revived : Repair::none;
  if (options_.address.is_unix() && shut_down && !*node_) {
    return error("a worker has shut down {}, which only its socket unit can make again",
                 options_.address.text());
  }
  if (*node_) {
    if (!is_linked(name())) done = Repair::relinked;
    if (shut_down || (done == Repair::relinked && !link_as(name()))) {
      KUME_TRY(bind_unix());
      return Repair::rebound;
    }
    if (!is_linked(spare_name())) link_as(spare_name());
    KUME_TRY(set_ownership());
  }
  ::fcntl(fd(), F_SETFL, O_NONBLOCK);
  if (::listen(fd(), options_.backlog) != 0) return cannot_listen(options_.address);
  return done;
}

int Listener::queued() const {
  if (options_.address.is_unix()) {
    const auto length = unix_queue_length(*socket_);
    return length ? static_cast<int>(*length) : 0;
  }
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return static_cast<int>(info.tcpi_unacked);  // its meaning on a listener
}

void Listener::refuse() const {
  if (!options_.address.is_unix()) ::shutdown(fd(), SHUT_RD);
}

void Listener::remove_path() const {
  for (const std::string& entry : {name(), spare_name()}) {
    if (*node_ && is_linked(entry)) ::unlinkat(directory(), entry.c_str(), 0);
  }
}

}  // namespace kume::os
