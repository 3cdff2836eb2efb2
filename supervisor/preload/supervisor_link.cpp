#include "preload/supervisor_link.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "preload/balance.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

constexpr uint32_t kRetryLimitMs = 60'000;
constexpr int kReplyTimeoutMs = 1000;
constexpr int kRetryPauseMs = 50;

sockaddr_un supervisor;
socklen_t supervisor_size;
Offer offered[kMaxOffers];
uint32_t offer_count;
Offer private_listeners[kMaxOffers];
uint32_t private_count;
char peer_table[256];
uint32_t peer_index;

std::atomic<uint32_t> refused_at;  // when `attach` last failed
std::atomic<bool> given_up;
std::atomic<bool> serving;  // it has attached with Purpose::serving

template <class Number>
bool parse_word(std::string_view& text, Number& number) {
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc{} || end == text.end()) return false;
  text.remove_prefix(end + 1 - text.begin());
  return true;
}

bool parse_offer(std::string_view text, Offer& offer) {
  int declared = 0;
  if (!parse_word(text, offer.inode) || !parse_word(text, offer.port) || !parse_word(text, declared))
    return false;
  if (text.size() >= sizeof offer.place) return false;
  offer.declared = static_cast<Declared>(declared);
  std::memcpy(offer.place, text.data(), text.size());
  return true;
}

uint32_t read_list(const char* prefix, Offer* list) {
  uint32_t count = 0;
  for (; count < kMaxOffers; ++count) {
    char variable[32];
    std::snprintf(variable, sizeof variable, "%s_%u", prefix, count);
    const char* text = std::getenv(variable);
    if (text == nullptr || !parse_offer(text, list[count])) break;
  }
  return count;
}

// Sends the datagram, with `attached` unless that is -1. Gives errno, or 0.
int send_datagram(std::string_view request_name, uint32_t number, int attached) {
  char text[32];
  const int size = std::snprintf(text, sizeof text, "%.*s %u", static_cast<int>(request_name.size()),
                                 request_name.data(), number);
  iovec part{text, static_cast<size_t>(size)};
  msghdr message{.msg_name = &supervisor, .msg_namelen = supervisor_size, .msg_iov = &part, .msg_iovlen = 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  if (attached >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &attached, sizeof attached);
  }
  const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (sender < 0) return errno;
  const int code = NEXT(sendmsg)(sender, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
  NEXT(close)(sender);
  return code;
}

int receive_descriptor(int channel) {
  pollfd wait{channel, POLLIN, 0};
  while (NEXT(poll)(&wait, 1, kReplyTimeoutMs) < 0 && errno == EINTR) {
  }
  char byte;
  iovec part{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  msghdr message{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  int fd = -1;
  if (NEXT(recvmsg)(channel, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return fd;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return fd;
}

int request(std::string_view request_name, uint32_t number, Retry retry) {
  const uint32_t began = coarse_milliseconds();
  for (;;) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return -1;
    const int code = send_datagram(request_name, number, ends[1]);
    NEXT(close)(ends[1]);
    const int fd = code == 0 ? receive_descriptor(ends[0]) : -1;
    NEXT(close)(ends[0]);
    if (fd >= 0 || retry == Retry::never || (code != 0 && code != EAGAIN)) return fd;
    if (given_up || coarse_milliseconds() - began > kRetryLimitMs) {
      given_up = true;
      return -1;
    }
    NEXT(poll)(nullptr, 0, kRetryPauseMs);
  }
}

bool map_shared_table(int fd) {
  ConnectionTable* mapped = map_connection_table(fd);
  ConnectionTable* none = nullptr;
  if (mapped != nullptr &&
      (mapped->magic != ConnectionTable::kMagic || !connection_table.compare_exchange_strong(none, mapped)))
    munmap(mapped, sizeof(ConnectionTable));
  return connection_table != nullptr;
}

}  // namespace

bool read_offers() {
  const char* name = std::getenv(kSocketVariable);
  if (name == nullptr) return false;
  if (*name == '\0') name = std::getenv("NOTIFY_SOCKET");
  const size_t size = name != nullptr ? std::strlen(name) : 0;
  if (size == 0 || size >= sizeof supervisor.sun_path) return false;
  supervisor.sun_family = AF_UNIX;
  std::memcpy(supervisor.sun_path, name, size);
  if (*name == '@') supervisor.sun_path[0] = '\0';
  supervisor_size = offsetof(sockaddr_un, sun_path) + size;

  offer_count = read_list(kSocketVariable, offered);
  private_count = read_list(kPrivateVariable, private_listeners);
  const char* path = std::getenv("KUME_PEERS");
  const char* index = std::getenv("KUME_PEER");
  if (path != nullptr && index != nullptr && std::strlen(path) < sizeof peer_table) {
    std::memcpy(peer_table, path, std::strlen(path) + 1);
    std::from_chars(index, index + std::strlen(index), peer_index);
  }
  return offer_count > 0;
}

std::span<const Offer> offers() { return {offered, offer_count}; }

std::span<const Offer> private_offers() {
  return {private_listeners, private_count == offer_count ? offer_count : 0};
}

ConnectionTable* attach(Retry retry, Purpose purpose) {
  if (serving || (purpose == Purpose::inspecting && connection_table != nullptr)) return connection_table;
  // Without a supervisor, a busy program must not pay for an attempt with each connection.
  if (retry == Retry::never || given_up) {
    if (refused_at != 0 && coarse_milliseconds() - refused_at < kReplyTimeoutMs) return connection_table;
  }
  const KeepErrno keep;
  const int fd = request(request_name::kAttach, static_cast<uint32_t>(purpose), retry);
  if (fd < 0 || !map_shared_table(fd)) {
    refused_at = coarse_milliseconds();
    given_up = given_up || retry == Retry::persistently;
  } else if (purpose == Purpose::serving) {
    join_peers(peer_table, peer_index);
    serving = true;
  }
  if (fd >= 0) NEXT(close)(fd);
  return connection_table;
}

int borrow(uint32_t offer) { return request(request_name::kBorrow, offer, Retry::persistently); }

int borrow_private(uint32_t offer) { return request(request_name::kPrivate, offer, Retry::never); }

void notify_supervisor(std::string_view request_name, uint32_t number) {
  const KeepErrno keep;
  send_datagram(request_name, number, -1);
}

}  // namespace kume::preload
