// The calls that set up a listener, or would change it for every worker.

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>

#include "preload/borrowing.h"
#include "preload/connections.h"
#include "preload/gate.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

template <class Ask>
int apparent_name(Ask ask, int fd, sockaddr* address, socklen_t* size) {
  const FdInfo info = fd_info(fd);
  if (info.kind != Kind::connection || (info.apparent_family == ApparentFamily::actual && !info.gated) ||
      address == nullptr || size == nullptr) {
    return ask(fd, address, size);
  }
  Endpoint actual;
  if (ask(fd, actual.get(), &actual.size) < 0) return -1;
  if (info.gated) hide_private_address(actual);
  const Endpoint shown = to_family(actual, info.apparent_family);
  // Verifying the descriptor takes a system call, so do it only if the address was converted.
  (shown.size == actual.size || is_same_connection(fd, info) ? shown : actual).copy_to(address, size);
  return 0;
}

// Most servers set TCP_NODELAY on each new connection, which has inherited it from the supervisor's listener.
// Sparing them that call pays for much of the library's own work.
bool has_no_delay_already(int fd, const void* value, socklen_t size) {
  static std::atomic<bool> ever_cleared;
  if (value == nullptr || size != sizeof(int)) return false;
  if (*static_cast<const int*>(value) == 0) ever_cleared = true;
  const Connection* connection = connection_at(fd);
  return connection != nullptr && !ever_cleared && fd_info(fd).apparent_family != ApparentFamily::actual &&
         connection->conversation.protocol == Protocol::unknown;
}

}  // namespace

KUME_HOOK(int, bind, int fd, const sockaddr* address, socklen_t size) {
  if (borrow_listener(fd, address, size)) return 0;
  const int result = NEXT(bind)(fd, address, size);
  if (result < 0 && errno == EADDRINUSE && !offers().empty() && !sandboxed)
    notify_supervisor(request_name::kTaken, port_of(address, size));
  return result;
}

KUME_HOOK(int, listen, int fd, int backlog) {
  if (!sandboxed && received_descriptors.take(fd)) identify_listener(fd);
  if (known_listener(fd) == nullptr) {
    foreign_listeners.set(fd);
    return NEXT(listen)(fd, backlog);
  }
  attach(Retry::persistently);
  note_bound(OfferSet{1} << fd_info(fd).index);
  expecting_wait = true;
  return 0;
}

KUME_HOOK(int, shutdown, int fd, int how) {
  ListenerView* view = known_listener(fd);
  if (view == nullptr) return NEXT(shutdown)(fd, how);
  if (how == SHUT_WR) return 0;
  const KeepErrno keep;
  view->shut = true;
  park_listener(fd);
  if (fd_info(fd).parked) NEXT(shutdown)(fd, SHUT_RDWR);  // wakes whoever polls it, as the real one would
  return 0;
}

KUME_HOOK(int, getsockname, int fd, sockaddr* address, socklen_t* size) {
  const ListenerView* view = known_listener(fd);
  if (view != nullptr) {
    view->address.copy_to(address, size);
    return 0;
  }
  const socklen_t room = size != nullptr ? *size : 0;
  if (apparent_name(NEXT(getsockname), fd, address, size) < 0) return -1;
  // Programs call getsockname on descriptors that they have been passed, and the address may show that this
  // one is ours.
  if (fd_info(fd).kind == Kind::none && !sandboxed && is_offered_address(address, std::min(room, *size))) {
    const KeepErrno keep;
    received_descriptors.has(fd) ? recognise_descriptor(fd) : void(identify_listener(fd));
    *size = room;
    view = known_listener(fd);
    if (view == nullptr) return apparent_name(NEXT(getsockname), fd, address, size);
    view->address.copy_to(address, size);
  }
  return 0;
}

KUME_HOOK(int, getpeername, int fd, sockaddr* address, socklen_t* size) {
  return apparent_name(NEXT(getpeername), fd, address, size);
}

KUME_HOOK(int, setsockopt, int fd, int level, int name, const void* value, socklen_t size) {
  if (level == IPPROTO_TCP && name == TCP_NODELAY && has_no_delay_already(fd, value, size)) return 0;
  ListenerView* view = known_listener(fd);
  if (view != nullptr && level == SOL_SOCKET) {
    if (name == SO_REUSEPORT) return 0;  // it would let another program bind the port unnoticed
    if (name == SO_RCVTIMEO && size == sizeof view->timeout) {
      std::memcpy(&view->timeout, value, size);
      return 0;
    }
  }
  const int result = NEXT(setsockopt)(fd, level, name, value, size);
  // The real socket may be of another family than the program's, or parked.
  const bool ignore_error =
      view != nullptr || (level == IPPROTO_IPV6 && fd_info(fd).apparent_family == ApparentFamily::ipv6);
  return ignore_error ? 0 : result;
}

KUME_HOOK(int, getsockopt, int fd, int level, int name, void* value, socklen_t* size) {
  const ListenerView* view = known_listener(fd);
  const FdInfo info = fd_info(fd);
  if (view != nullptr && view->bundled() && !info.gated) fd = bundle_member(info.index);
  const int result = NEXT(getsockopt)(fd, level, name, value, size);
  if (view == nullptr || value == nullptr || size == nullptr || *size != sizeof(int)) return result;
  int answer = 0;
  if (level == SOL_SOCKET && name == SO_DOMAIN) {
    answer = view->address.storage.ss_family;
  } else if (level == SOL_SOCKET && info.parked && (name == SO_TYPE || name == SO_ACCEPTCONN)) {
    answer = name == SO_TYPE ? int{SOCK_STREAM} : int{!view->shut};
  } else if (result == 0 || level != IPPROTO_IPV6) {
    return result;
  }
  std::memcpy(value, &answer, sizeof answer);
  return 0;
}

}  // namespace kume::preload
