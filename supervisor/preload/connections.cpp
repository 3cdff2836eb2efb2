#include "preload/connections.h"

#include <alloca.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "preload/balance.h"
#include "preload/borrowing.h"
#include "preload/listeners.h"
#include "preload/next.h"

namespace kume::preload {
namespace {

constexpr uint32_t kNoEntry = ConnectionTable::kCapacity;
constexpr uint32_t kFirstExtent = 16;
constexpr size_t kHeadWindow = 8192;
constexpr int kHeadTimeoutMs = 5000;

std::atomic<uint32_t> cursor;

// Returns a free entry's index, or kNoEntry. `extent` is kept at twice the entries in use, so the search is
// short.
uint32_t allocate_entry(ConnectionTable& shared, uint32_t key) {
  const uint32_t used = ++shared.used;
  const bool full = used > ConnectionTable::kCapacity;
  if (full || (used >= shared.sweep_at && used % (ConnectionTable::kFirstSweep / 4) == 0))
    notify_supervisor(request_name::kSweep);
  const uint32_t needed = std::clamp(2 * used, kFirstExtent, ConnectionTable::kCapacity);
  uint32_t extent = shared.extent;
  while (extent < needed && !shared.extent.compare_exchange_weak(extent, needed)) {
  }
  uint32_t index = cursor.load(std::memory_order_relaxed);
  for (uint32_t tries = 0; !full && tries < ConnectionTable::kCapacity; ++tries) {
    if (++index >= std::min<uint32_t>(shared.extent, ConnectionTable::kCapacity)) index = 0;
    uint32_t free = 0;
    if (shared.keys[index] == 0 && shared.keys[index].compare_exchange_strong(free, key)) {
      cursor.store(index, std::memory_order_relaxed);
      return index;
    }
  }
  --shared.used;
  shared.overflowed = 1;
  return kNoEntry;
}

// 0 for anything but an IP address.
uint32_t key_of(const Endpoint& client) {
  if (client.storage.ss_family == AF_INET) {
    const auto& address = reinterpret_cast<const sockaddr_in&>(client.storage);
    return client_key(address.sin_addr.s_addr, address.sin_port);
  }
  const auto& address = reinterpret_cast<const sockaddr_in6&>(client.storage);
  return address.sin6_family == AF_INET6 ? client_key(address.sin6_addr.s6_addr32[3], address.sin6_port) : 0;
}

void share(ConnectionTable& shared, uint32_t index, uint32_t inode) {
  if (shared.connections[index].shared != 0) return;
  shared.inodes[index] = inode;
  shared.connections[index].shared = 1;
}

bool arrived_at_an_offer(int fd) {
  Endpoint local;
  return NEXT(getsockname)(fd, local.get(), &local.size) == 0 && is_offered_address(local.get(), local.size);
}

// An answer may have been written where the library can't see it, as through stdio. Only TCP tells.
bool has_sent(int fd, bool if_unknown = false) {
  const KeepErrno keep;
  tcp_info info{};
  socklen_t size = sizeof info;
  return NEXT(getsockopt)(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_data_segs_out > 0
                                                                        : if_unknown;
}

template <class Visit>
void for_each_piece(Buffers buffers, size_t count, Visit visit) {
  for (const iovec& buffer : buffers) {
    if (count == 0) break;
    const size_t size = std::min(count, buffer.iov_len);
    if (size > 0) visit(std::string_view(static_cast<const char*>(buffer.iov_base), size));
    count -= size;
  }
}

bool writable(int fd, int timeout_ms) {
  pollfd wait{fd, POLLOUT, 0};
  int ready;
  while ((ready = NEXT(poll)(&wait, 1, timeout_ms)) < 0 && errno == EINTR) {
  }
  return ready > 0;
}

// Sends the rest of a rewritten response head, blocking if it must: the program cannot retry a partial write
// of bytes that it never wrote.
bool finish_head(int fd, std::string_view rest) {
  while (!rest.empty()) {
    if (!writable(fd, kHeadTimeoutMs)) return false;
    const ssize_t sent = NEXT(send)(fd, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return false;
    if (sent > 0) rest.remove_prefix(sent);
  }
  return true;
}

// Not inlined, so that other writes do not pay for its stack.
[[gnu::noinline]] bool send_rewritten(int fd, Connection& connection, Buffers buffers, int flags,
                                      ssize_t& result) {
  if (buffers.size() > IOV_MAX || !is_same_connection(fd, fd_info(fd)) || !writable(fd, 0)) return false;
  // A client that has sent its next request already would not send it again.
  if (int unread = 0;
      connection.conversation.between_requests() && NEXT(ioctl)(fd, FIONREAD, &unread) == 0 && unread > 2)
    return false;
  char original[kHeadWindow];
  size_t size = 0;
  for_each_piece(buffers, sizeof original, [&](std::string_view piece) {
    std::memcpy(original + size, piece.data(), piece.size());
    size += piece.size();
  });
  char head[kHeadWindow + kConnectionClose.size()];
  const Rewrite rewrite = add_connection_close(connection.conversation, {original, size}, head);
  if (rewrite.replaced == 0) return false;

  // Send the remaining buffers in the same call, since a program with a blocking socket may not check for a
  // short write.
  auto* parts = static_cast<iovec*>(alloca((buffers.size() + 1) * sizeof(iovec)));
  parts[0] = {head, rewrite.size};
  msghdr message{.msg_iov = parts, .msg_iovlen = 1};
  size_t skip = rewrite.replaced;
  for (const iovec& buffer : buffers) {
    const size_t skipped = std::min(skip, buffer.iov_len);
    skip -= skipped;
    if (skipped < buffer.iov_len) {
      parts[message.msg_iovlen++] = {static_cast<char*>(buffer.iov_base) + skipped, buffer.iov_len - skipped};
    }
  }
  if (message.msg_iovlen > IOV_MAX) return false;
  result = NEXT(sendmsg)(fd, &message, flags);
  if (result < 0) return true;
  const size_t sent = result;
  if (sent < rewrite.size && !finish_head(fd, {head + sent, rewrite.size - sent})) {
    NEXT(shutdown)(fd, SHUT_RDWR);
    result = fail(ECONNRESET);
    return true;
  }
  connection.conversation.told_to_close = true;
  result = rewrite.replaced + (sent - std::min(sent, rewrite.size));
  return true;
}

uint64_t microseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000 + now.tv_nsec / 1000;
}

std::atomic<uint64_t>& asked_at(ConnectionTable& shared, const Conversation& conversation) {
  const auto offset =
      reinterpret_cast<const char*>(&conversation) - reinterpret_cast<const char*>(shared.connections);
  return shared.asked_at[offset / sizeof(Connection)];
}

void count_as(const Conversation& conversation, int status) {
  if (conversation.request.probe) return;
  ConnectionTable& shared = *connection_table.load(std::memory_order_relaxed);
  const uint64_t began = asked_at(shared, conversation).load(std::memory_order_relaxed);
  // A sandbox may forbid the datagram. The supervisor then finds the error when it next looks.
  if (shared.answers.count(status, microseconds() - began) && !sandboxed) notify_supervisor(kErrorMessage);
}

void count_answer(const Conversation& conversation) { count_as(conversation, conversation.response.status); }

}  // namespace

bool is_same_connection(int fd, FdInfo info) {
  const KeepErrno keep;
  Endpoint client;
  return (NEXT(getpeername)(fd, client.get(), &client.size) == 0 && key_of(client) == info.inode) ||
         socket_inode(fd) == info.inode;
}

void note_shared(int fd) {
  const Connection* connection = connection_at(fd);
  const FdInfo info = fd_info(fd);
  if (connection != nullptr && connection->shared == 0)
    share(*connection_table, info.index, is_same_connection(fd, info) ? socket_inode(fd) : 0);
}

void add_connection(int fd, FdInfo listener, const Endpoint& client) {
  ConnectionTable& shared = *connection_table;
  // The last connection with this number was closed where the library could not see it.
  if (const FdInfo stale = fd_info(fd); stale.kind == Kind::connection) finish_closing(stale);
  uint32_t key = shared.takes_client_keys != 0 ? key_of(client) : 0;
  if (key == 0) key = socket_inode(fd);
  const uint32_t index = allocate_entry(shared, key);
  if (index == kNoEntry) return set_fd_info(fd, {});
  Connection& connection = shared.connections[index];
  connection.shared.store(0, std::memory_order_relaxed);
  connection.client.store(Client::present, std::memory_order_relaxed);
  const Declared declared = offers()[listener.index].declared;
  connection.conversation = {.declared_http = declared == Declared::http,
                             .opaque = declared == Declared::opaque};
  note_activity(connection);
  set_fd_info(
      fd, FdInfo{key, index, Kind::connection, listener.apparent_family, 0, listener.gated, fork_count()});
  count_opened();
}

void recognise_descriptor(int fd) {
  const KeepErrno keep;
  received_descriptors.take(fd);
  if (identify_listener(fd) != nullptr || !arrived_at_an_offer(fd)) return;
  const ConnectionTable* shared = attach(Retry::never);
  if (shared == nullptr) return;
  const uint32_t inode = socket_inode(fd);
  const uint32_t extent = std::min<uint32_t>(shared->extent, ConnectionTable::kCapacity);
  for (uint32_t index = 0; index < extent; ++index) {
    if (const uint32_t key = shared->keys[index]; key != 0 && shared->identity(index) == inode) {
      return set_fd_info(
          fd, FdInfo{.inode = key, .index = index, .kind = Kind::connection, .gated = shared->gated != 0});
    }
  }
}

void note_unseen_read(int fd, bool is_request) {
  const KeepErrno keep;
  if (is_request && fd_info(fd).kind == Kind::none && arrived_at_an_offer(fd)) {
    // It is not known which listener the connection came through. If any is opaque, assume that one, so that
    // its bytes are never changed.
    const auto opaque = std::ranges::find(offers(), Declared::opaque, &Offer::declared);
    add_connection(
        fd, {.index = static_cast<uint32_t>(opaque != offers().end() ? opaque - offers().begin() : 0)});
  }
  static std::atomic<bool> parked;
  if (connection_table.load()->retired != 0 && !parked.exchange(true))
    for_each_tracked(Kind::listener, park_listener);
}

void count_if_unanswered(int fd) {
  const Connection* connection = connection_at(fd);
  if (connection == nullptr) return;
  ConnectionTable& shared = *connection_table.load(std::memory_order_relaxed);
  const Conversation& conversation = connection->conversation;
  if (!conversation.awaits_status_line() || shared.signalled != 0 || sandboxed) return;
  const FdInfo info = fd_info(fd);
  const bool is_last_holder = connection->shared == 0 && info.forks == fork_count() && owns_fd_table();
  if (info.gated || !is_last_holder || (conversation.has_sent_nothing() && has_sent(fd, true))) return;
  const KeepErrno keep;
  const bool dropped = shared.answers.good.load(std::memory_order_relaxed) == 0 &&
                       connection->client == Client::present && conversation.has_sent_nothing() &&
                       conversation.between_requests();
  dropped ? count_as(conversation, 502) : void(++shared.unanswered);
}

void prepare_closing(int fd) {
  Connection* connection = connection_at(fd);
  if (connection == nullptr) return;
  if (fd_info(fd).forks != fork_count()) note_shared(fd);
  if (connection_table.load()->signalled != 0 && connection->conversation.has_sent_nothing() && has_sent(fd))
    connection->conversation.protocol = Protocol::streaming;
}

FdInfo begin_closing(int fd) {
  received_descriptors.take(fd);
  foreign_listeners.take(fd);
  const FdInfo info = fd_info(fd);
  if (info.kind == Kind::none || !owns_fd_table()) return {};
  prepare_closing(fd);
  set_fd_info(fd, {});
  return info;
}

void finish_closing(FdInfo info) {
  if (info.kind == Kind::listener) note_listener_closed(info);
  if (info.kind != Kind::connection) return;
  ConnectionTable& shared = *connection_table;
  Connection& connection = shared.connections[info.index];
  if (shared.keys[info.index] != info.inode) return;
  count_closed();
  if (connection.shared == 0 && info.forks == fork_count()) {
    if (shared.signalled != 0 && connection.client == Client::present &&
        connection.conversation.cut_by_closing())
      ++shared.abandoned;
    return shared.release(info.index, info.inode);
  }
  share(shared, info.index, 0);
  connection.closed_by_one = 1;
}

void note_copy(int from, int to) {
  note_shared(from);
  const FdInfo info = fd_info(from);
  if ((info.kind != Kind::none || fd_info(to).kind != Kind::none) && owns_fd_table()) set_fd_info(to, info);
}

void note_activity(Connection& connection) {
  connection.active_at.store(coarse_milliseconds(), std::memory_order_relaxed);
  connection.closed_by_one.store(0, std::memory_order_relaxed);
  had_traffic.store(true, std::memory_order_relaxed);
}

void note_failure(Connection& connection, ssize_t result) {
  if (result < 0 && errno != ECONNRESET && errno != EPIPE) return;
  connection.client.store(result == 0 ? Client::finished_sending : Client::gone, std::memory_order_relaxed);
}

void note_received(Connection& connection, Buffers buffers, ssize_t count) {
  if (count <= 0) return;
  Conversation& conversation = connection.conversation;
  const uint32_t asked = conversation.asked;
  for_each_piece(buffers, count, [&](std::string_view piece) { conversation.received(piece); });
  const bool http = conversation.protocol == Protocol::http;
  if (http && conversation.asked != asked)
    asked_at(*connection_table, conversation).store(microseconds(), std::memory_order_relaxed);
  // An HTTP request need not be noted, as its response will be.
  if (!http || connection.closed_by_one != 0) note_activity(connection);
}

void note_sent(int fd, Connection& connection, Buffers buffers, ssize_t count) {
  if (count <= 0) return;
  note_activity(connection);
  Conversation& conversation = connection.conversation;
  // Only probes and the worker itself connect to a private listener.
  const StatusObserver observer = fd_info(fd).gated ? nullptr : count_answer;
  for_each_piece(buffers, count, [&](std::string_view piece) { conversation.sent(piece, observer); });
  if (conversation.protocol != Protocol::request_reply) return;
  size_t offered = 0;
  for (const iovec& buffer : buffers) offered += buffer.iov_len;
  if (static_cast<size_t>(count) < offered) ++conversation.asked;  // the rest of the answer is still owed
}

bool send_closing(int fd, Connection& connection, Buffers buffers, int flags, ssize_t& result) {
  const Conversation& conversation = connection.conversation;
  const ConnectionTable& shared = *connection_table.load(std::memory_order_relaxed);
  return (shared.retired != 0 || shared.closing != 0) && !conversation.opaque &&
         conversation.in_last_head() && !conversation.told_to_close &&
         (flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE)) == 0 &&
         send_rewritten(fd, connection, buffers, flags, result);
}

}  // namespace kume::preload
