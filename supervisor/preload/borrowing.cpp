#include "preload/borrowing.h"

#include <arpa/inet.h>
#include <sys/stat.h>

#include <cstring>

#include "preload/lender.h"
#include "preload/next.h"
#include "preload/poll_sets.h"

namespace kume::preload {
namespace {

// The listeners behind bundles, by offer. They stay open for the life of the process.
int members[kMaxOffers];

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

// The port decides. Among several offers with that port, the host, then not being bound yet, then the
// family.
int offer_for(Endpoint wanted, OfferSet bound) {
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
    const int score = 4 * (std::strcmp(offer.place, host) == 0) + 2 * !has_offer(bound, index) + same_family;
    if (offer.port == port && score > best_score) {
      best = index;
      best_score = score;
    }
  }
  return best;
}

// Visits each descriptor that the program has bound to a TCP offer, and not closed.
template <class Visit>
void for_each_bound(Visit visit) {
  for_each_marked(Kind::listener, [&](int fd) {
    const Mark mark = mark_of(fd);
    if (mark.guise != Guise::actual && !mark.parked && file_inode(fd) == mark.inode) visit(fd, mark);
  });
}

// The offer itself, and those with its port that the program has no socket for.
OfferSet served_with(uint32_t offer, OfferSet bound) {
  OfferSet served = OfferSet{1} << offer;
  const uint16_t port = offers()[offer].port;
  for (size_t other = 0; port != 0 && other < offers().size(); ++other) {
    if (offers()[other].port == port && !has_offer(bound, other)) served |= OfferSet{1} << other;
  }
  return served;
}

// A new descriptor that is readable whenever one of these listeners is, or -1.
int open_listeners(OfferSet served) {
  if (std::has_single_bit(served)) return borrow(std::countr_zero(served));
  const int bundle = epoll_create1(EPOLL_CLOEXEC);
  for (uint32_t offer = 0; offer < offers().size(); ++offer) {
    if (!has_offer(served, offer)) continue;
    if (bundle_member(offer) < 0) members[offer] = borrow(offer);
    epoll_event event{.events = EPOLLIN};
    if (NEXT(epoll_ctl)(bundle, EPOLL_CTL_ADD, members[offer], &event) < 0) {
      NEXT(close)(bundle);
      return -1;
    }
  }
  return bundle;
}

// Takes an offer that now has a socket of its own out of the bundles that served it.
void unbundle(uint32_t offer) {
  for_each_bound([&](int fd, Mark mark) {
    View& view = view_of(mark);
    if (mark.index == offer || !has_offer(view.served, offer)) return;
    const OfferSet rest = view.served & ~(OfferSet{1} << offer);
    const int listener = open_listeners(rest);
    if (listener < 0) return;
    replace_socket(fd, listener);
    mark_listener(fd, mark.index, mark.guise).served = rest;
  });
}

}  // namespace

int bundle_member(uint32_t offer) {
  return socket_inode(members[offer]) == offers()[offer].inode ? members[offer] : -1;
}

bool borrow_listener(int fd, const sockaddr* address, socklen_t size) {
  if (offers().empty() || address == nullptr || size >= sizeof(sockaddr_storage)) return false;
  const KeepErrno keep;
  Endpoint wanted{.size = size};
  std::memcpy(&wanted.storage, address, size);
  const int family = wanted.storage.ss_family;
  if (offer_for(wanted, 0) < 0 || socket_option<int>(fd, SO_TYPE) != SOCK_STREAM ||
      socket_option<int>(fd, SO_DOMAIN) != family || socket_option<int>(fd, SO_PROTOCOL) == IPPROTO_SCTP) {
    return false;
  }
  OfferSet bound = 0;
  for_each_bound([&](int, Mark mark) { bound |= OfferSet{1} << mark.index; });
  const int offer = offer_for(wanted, bound);
  if (offer < 0 || attach(Patience::lasting) == nullptr) return false;
  const OfferSet served = served_with(offer, bound);
  const int listener = open_listeners(served);
  if (listener < 0) return false;

  const bool blocking = (NEXT(fcntl)(fd, F_GETFL) & O_NONBLOCK) == 0;
  const auto timeout = socket_option<timeval>(fd, SO_RCVTIMEO);
  // Connections inherit this from their listener, and programs count on it to notice dead peers.
  if (const int on = socket_option<int>(fd, SO_KEEPALIVE); on != 0) {
    NEXT(setsockopt)(listener, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  }
  replace_socket(fd, listener);
  unbundle(offer);

  const Guise guise = family == AF_INET ? Guise::ipv4 : family == AF_INET6 ? Guise::ipv6 : Guise::actual;
  View& view = mark_listener(fd, offer, guise);
  view.address = wanted;
  view.timeout = timeout;
  view.served = served;
  view.blocking = blocking ? Blocking::yes : Blocking::no;
  view.polled = false;
  view.shut = false;
  view.reserving = false;
  view.plain_set = 0;
  return true;
}

bool is_offered_path(int from, const char* path) {
  const KeepErrno keep;
  return path != nullptr && offer_at_path(from, path) >= 0;
}

}  // namespace kume::preload
