#include "preload/borrowing.h"

#include <arpa/inet.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "preload/gate.h"
#include "preload/next.h"
#include "preload/poll_sets.h"
#include "preload/supervisor_link.h"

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

struct HostText {
  char text[INET6_ADDRSTRLEN] = "";

  explicit HostText(Endpoint endpoint) {
    const int family = endpoint.storage.ss_family;
    const void* number = &reinterpret_cast<sockaddr_in*>(endpoint.get())->sin_addr;
    if (family == AF_INET6) number = &reinterpret_cast<sockaddr_in6*>(endpoint.get())->sin6_addr;
    inet_ntop(family, number, text, sizeof text);
  }
  bool operator==(const char* other) const { return std::strcmp(text, other) == 0; }
};

bool is_ipv6(const Offer& offer) { return std::strchr(offer.place, ':') != nullptr; }

// Whether the address is one of this machine's.
bool is_local(Endpoint address) {
  reinterpret_cast<sockaddr_in*>(address.get())->sin_port = 0;
  const int fd = socket(address.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool local = NEXT(bind)(fd, address.get(), address.size) == 0;
  NEXT(close)(fd);
  return local;
}

// Nothing for an address that can't be an offer's.
std::optional<Endpoint> endpoint_of(const sockaddr* address, socklen_t size) {
  if (offers().empty() || address == nullptr || size >= sizeof(sockaddr_storage)) return std::nullopt;
  Endpoint endpoint{.size = size};
  std::memcpy(&endpoint.storage, address, size);
  return endpoint;
}

// The index of the offer that a bind to `wanted` gets, or -1. The port must match. Among several such offers,
// it prefers the same host, then one that is not bound yet, then the same family.
int offer_for(Endpoint wanted, OfferSet bound) {
  const int family = wanted.storage.ss_family;
  if (family == AF_UNIX)
    return offer_at_path(AT_FDCWD, reinterpret_cast<sockaddr_un*>(wanted.get())->sun_path);
  const uint16_t port = port_of(wanted.get(), wanted.size);
  if (port == 0) return -1;
  const HostText host(wanted);

  int best = -1;
  int best_score = -1;
  for (size_t index = 0; index < offers().size(); ++index) {
    const Offer& offer = offers()[index];
    const bool same_family = is_ipv6(offer) == (family == AF_INET6);
    const int score = 4 * (host == offer.place) + 2 * !has_offer(bound, index) + same_family;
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
  for_each_tracked(Kind::listener, [&](int fd) {
    const FdInfo info = fd_info(fd);
    if (info.apparent_family != ApparentFamily::actual && !info.parked && file_inode(fd) == info.inode)
      visit(fd, info);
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

// Takes an offer that now has a socket of its own out of the bundles that served it.
void unbundle(uint32_t offer) {
  for_each_bound([&](int fd, FdInfo info) {
    ListenerView& view = view_of(info);
    if (info.index == offer || !has_offer(view.served, offer)) return;
    const OfferSet rest = view.served & ~(OfferSet{1} << offer);
    const int listener = open_listeners(rest);
    if (listener < 0) return;
    replace_socket(fd, listener);
    NEXT(close)(listener);
    track_listener(fd, info.index, info.apparent_family).served = rest;
  });
}

// A program that binds a socket in each family expects each client on the socket of the client's own family.
// Where one offer stands for both, only the socket of the offer's family is served, and on an offer that
// takes both families an IPv4 client keeps its IPv4 address.
void split_families(uint32_t offer) {
  int bound[static_cast<int>(ApparentFamily::count)] = {-1, -1, -1};
  for_each_bound([&](int fd, FdInfo info) {
    if (info.index == offer) bound[static_cast<int>(info.apparent_family)] = fd;
  });
  const int ipv4 = bound[static_cast<int>(ApparentFamily::ipv4)];
  const int ipv6 = bound[static_cast<int>(ApparentFamily::ipv6)];
  if (ipv4 < 0 || ipv6 < 0) return;
  view_of(fd_info(ipv6)).serves_both_families = true;
  park_listener(is_ipv6(offers()[offer]) ? ipv4 : ipv6);
}

}  // namespace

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

int bundle_member(uint32_t offer) {
  return socket_inode(members[offer]) == offers()[offer].inode ? members[offer] : -1;
}

bool borrow_listener(int fd, const sockaddr* address, socklen_t size) {
  const std::optional<Endpoint> asked = endpoint_of(address, size);
  if (!asked) return false;
  const KeepErrno keep;
  const Endpoint& wanted = *asked;
  const int family = wanted.storage.ss_family;
  if (offer_for(wanted, 0) < 0 || socket_option<int>(fd, SO_TYPE) != SOCK_STREAM ||
      socket_option<int>(fd, SO_DOMAIN) != family || socket_option<int>(fd, SO_PROTOCOL) == IPPROTO_SCTP) {
    return false;
  }
  OfferSet bound = 0;
  for_each_bound([&](int, FdInfo info) { bound |= OfferSet{1} << info.index; });
  const int offer = offer_for(wanted, bound);
  if (offer < 0 || attach(Retry::persistently) == nullptr) return false;
  const OfferSet served = served_with(offer, bound);
  const int listener = open_listeners(served);
  if (listener < 0) return false;

  const bool blocking = (NEXT(fcntl)(fd, F_GETFL) & O_NONBLOCK) == 0;
  const auto timeout = socket_option<timeval>(fd, SO_RCVTIMEO);
  // Connections inherit this from their listener, and programs count on it to notice dead peers.
  if (const int on = socket_option<int>(fd, SO_KEEPALIVE); on != 0) {
    NEXT(setsockopt)(listener, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  }
  for_each_tracked(Kind::poll_set, [&](int set) { read_membership(set, fd); });
  replace_socket(fd, listener);
  NEXT(close)(listener);
  unbundle(offer);

  ListenerView& view = track_listener(fd, offer, apparent_family_of(family));
  view.address = wanted;
  view.timeout = timeout;
  view.served = served;
  view.blocking = blocking ? Blocking::yes : Blocking::no;
  view.polled = false;
  view.shut = false;
  view.reserving = false;
  view.plain_set = 0;
  view.searched = false;
  view.forks_at_bind = fork_count();
  view.passed_on = false;
  view.serves_both_families = false;
  reset_gate(view, Gate::undecided);
  split_families(offer);
  note_bound(served);
  return true;
}

int offer_reached_at(int fd, const sockaddr* address, socklen_t size) {
  std::optional<Endpoint> target = endpoint_of(address, size);
  if (!target) return -1;
  const KeepErrno keep;
  int found = -1;
  if (address->sa_family == AF_UNIX) {
    found = offer_for(*target, 0);
  } else if (const uint16_t port = port_of(address, size); port != 0 && is_offered_address(address, size)) {
    const bool ipv4 = is_ipv4(*target);
    const HostText host(to_family(*target, ipv4 ? ApparentFamily::ipv4 : ApparentFamily::actual));
    const bool unspecified = host == (ipv4 ? "0.0.0.0" : "::");
    const auto reached = std::ranges::find_if(offers(), [&](const Offer& offer) {
      const std::string_view place = offer.place;
      if (offer.port != port || host == offer.place) return offer.port == port;
      if (place == "::" || (ipv4 && place == "0.0.0.0")) return is_local(*target);
      return unspecified && place == (ipv4 ? "127.0.0.1" : "::1");
    });
    if (reached != offers().end()) found = reached - offers().begin();
  }
  return found >= 0 && socket_option<int>(fd, SO_TYPE) == SOCK_STREAM ? found : -1;
}

bool is_offered_address(const sockaddr* address, socklen_t size) {
  std::optional<Endpoint> local = endpoint_of(address, size);
  if (!local) return false;
  const uint16_t port = port_of(address, size);
  const char* path =
      local->storage.ss_family == AF_UNIX ? reinterpret_cast<sockaddr_un*>(local->get())->sun_path : "";
  return private_offer_at(*local) >= 0 || std::ranges::any_of(offers(), [&](const Offer& offer) {
           return offer.port != 0 ? offer.port == port : std::strcmp(offer.place, path) == 0;
         });
}

bool is_offered_path(int from, const char* path) {
  const KeepErrno keep;
  return path != nullptr && offer_at_path(from, path) >= 0;
}

}  // namespace kume::preload
