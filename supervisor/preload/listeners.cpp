#include "preload/listeners.h"

#include <arpa/inet.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "preload/lender.h"
#include "preload/next.h"
#include "preload/poll_sets.h"

namespace kume::preload {
namespace {

constexpr int kGuises = static_cast<int>(Guise::count);

// Raw storage: a View's default values would move the table from untouched zero pages into the file.
alignas(View) char view_storage[kMaxOffers * kGuises][sizeof(View)];
std::atomic<bool> borrowed[kMaxOffers];
std::atomic_flag parking;

template <class Value>
Value socket_option(int fd, int name) {
  Value value{};
  socklen_t size = sizeof value;
  NEXT(getsockopt)(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

const char* base_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

int offer_at_path(int from, const char* path) {
  for (const Offer& offer : offers()) {
    if (offer.port != 0 || std::strcmp(base_name(offer.place), base_name(path)) != 0) continue;
    struct stat ours;
    struct stat theirs;
    if (std::strcmp(offer.place, path) == 0 ||
        (stat(offer.place, &ours) == 0 && fstatat(from, path, &theirs, AT_SYMLINK_NOFOLLOW) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)) {
      return &offer - offers().data();
    }
  }
  return -1;
}

// The port decides. Among several offers with that port, the host, then not having been borrowed, then the
// family.
int offer_for(Endpoint wanted) {
  const int family = wanted.storage.ss_family;
  if (family == AF_UNIX)
    return offer_at_path(AT_FDCWD, reinterpret_cast<sockaddr_un*>(wanted.get())->sun_path);
  const uint16_t port = port_of(wanted.get(), wanted.size);
  if (port == 0) return -1;
  const void* number = &reinterpret_cast<sockaddr_in*>(wanted.get())->sin_addr;
  if (family == AF_INET6) number = &reinterpret_cast<sockaddr_in6*>(wanted.get())->sin6_addr;
  char host[INET6_ADDRSTRLEN] = "";
  inet_ntop(family, number, host, sizeof host);

  int best = -1;
  int best_score = -1;
  for (size_t index = 0; index < offers().size(); ++index) {
    const Offer& offer = offers()[index];
    const bool same_family = (std::strchr(offer.place, ':') != nullptr) == (family == AF_INET6);
    const int score = 4 * (std::strcmp(offer.place, host) == 0) + 2 * !borrowed[index] + same_family;
    if (offer.port == port && score > best_score) {
      best = index;
      best_score = score;
    }
  }
  return best;
}

View& mark_listener(int fd, uint32_t offer, Guise guise) {
  const Mark mark{.inode = socket_inode(fd), .index = offer, .kind = Kind::listener, .guise = guise};
  set_mark(fd, mark);
  return view_of(mark);
}

// With EPOLLEXCLUSIVE, the kernel woke this process alone for a connection that it will not accept. An
// empty connection wakes the next in line.
void pass_on_wake_up(Endpoint listener) {
  const int knock = socket(listener.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (knock < 0) return;
  if (connect(knock, listener.get(), listener.size) < 0 && errno == EINPROGRESS) {
    pollfd wait{knock, POLLOUT, 0};
    NEXT(poll)(&wait, 1, 10);
  }
  NEXT(close)(knock);
}

void park(int fd, Mark mark) {
  Endpoint actual;
  if (NEXT(getsockname)(fd, actual.get(), &actual.size) < 0) return;
  const int stand_in = socket(actual.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (stand_in < 0) return;
  mark.inode = socket_inode(stand_in);
  mark.parked = 1;
  const bool exclusive = replace_socket(fd, stand_in);
  set_mark(fd, mark);
  if (exclusive) pass_on_wake_up(actual);
}

}  // namespace

View& view_of(Mark mark) {
  return *reinterpret_cast<View*>(view_storage[mark.index * kGuises + static_cast<int>(mark.guise)]);
}

View* identify_listener(int fd) {
  if (offers().empty()) return nullptr;
  const Mark mark = mark_of(fd);
  const uint32_t inode = socket_inode(fd);
  if (mark.kind == Kind::listener) {
    // Another thread may be parking it at this moment, or have just done so.
    if (inode == mark.inode || parking.test() || inode == mark_of(fd).inode) return &view_of(mark);
    if (marks_are_ours()) set_mark(fd, {});
  }
  const auto offer = std::ranges::find(offers(), inode, &Offer::inode);
  if (inode == 0 || offer == offers().end()) return nullptr;
  View& view = mark_listener(fd, offer - offers().begin(), Guise::actual);
  if (view.address.size == 0) {
    view.address.size = sizeof view.address.storage;
    NEXT(getsockname)(fd, view.address.get(), &view.address.size);
  }
  return &view;
}

bool borrow_listener(int fd, const sockaddr* address, socklen_t size) {
  if (offers().empty() || address == nullptr || size >= sizeof(sockaddr_storage)) return false;
  const KeepErrno keep;
  Endpoint wanted{.size = size};
  std::memcpy(&wanted.storage, address, size);
  const int offer = offer_for(wanted);
  const int family = wanted.storage.ss_family;
  if (offer < 0 || socket_option<int>(fd, SO_TYPE) != SOCK_STREAM) return false;
  if (socket_option<int>(fd, SO_DOMAIN) != family || socket_option<int>(fd, SO_PROTOCOL) == IPPROTO_SCTP) {
    return false;
  }
  const int listener = attach(Patience::lasting) != nullptr ? borrow(offer) : -1;
  if (listener < 0) return false;

  const bool blocking = (NEXT(fcntl)(fd, F_GETFL) & O_NONBLOCK) == 0;
  const auto timeout = socket_option<timeval>(fd, SO_RCVTIMEO);
  // Connections inherit this from their listener, and programs count on it to notice dead peers.
  if (const int on = socket_option<int>(fd, SO_KEEPALIVE); on != 0) {
    NEXT(setsockopt)(listener, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  }
  replace_socket(fd, listener);
  borrowed[offer] = true;

  const Guise guise = family == AF_INET ? Guise::ipv4 : family == AF_INET6 ? Guise::ipv6 : Guise::actual;
  View& view = mark_listener(fd, offer, guise);
  view.address = wanted;
  view.timeout = timeout;
  view.blocking = blocking ? Blocking::yes : Blocking::no;
  view.polled = false;
  view.shut = false;
  return true;
}

bool is_offered_path(int from, const char* path) {
  const KeepErrno keep;
  return path != nullptr && offer_at_path(from, path) >= 0;
}

void park_listener(int fd) {
  if (mark_of(fd).parked || parking.test_and_set()) return;
  const KeepErrno keep;
  // The program may poll one descriptor and accept on a copy.
  const View* view = &view_of(mark_of(fd));
  for_each_marked(Kind::listener, [&](int copy) {
    const Mark mark = mark_of(copy);
    if (!mark.parked && &view_of(mark) == view && socket_inode(copy) == mark.inode) park(copy, mark);
  });
  parking.clear();
}

void announce_waiting() {
  expecting_wait = false;
  Ledger* shared = attach(Patience::lasting);
  if (shared != nullptr && shared->waiting == 0 && shared->waiting.exchange(1) == 0) tell(verb::kWaiting);
}

}  // namespace kume::preload
