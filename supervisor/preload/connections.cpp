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

constexpr uint32_t kNoEntry = Ledger::kCapacity;
constexpr uint32_t kFirstExtent = 16;
constexpr size_t kHeadWindow = 8192;
constexpr int kHeadTimeoutMs = 5000;

std::atomic<uint32_t> cursor;

// The extent is kept at twice the entries in use, so the search for a free one is short.
uint32_t claim_entry(Ledger& shared, uint32_t key) {
  const uint32_t used = ++shared.used;
  const bool full = used > Ledger::kCapacity;
  if (full || (used >= shared.sweep_at && used % (Ledger::kFirstSweep / 4) == 0)) tell(verb::kSweep);
  const uint32_t needed = std::clamp(2 * used, kFirstExtent, Ledger::kCapacity);
  uint32_t extent = shared.extent;
  while (extent < needed && !shared.extent.compare_exchange_weak(extent, needed)) {
  }
  uint32_t index = cursor.load(std::memory_order_relaxed);
  for (uint32_t tries = 0; !full && tries < Ledger::kCapacity; ++tries) {
    if (++index >= std::min<uint32_t>(shared.extent, Ledger::kCapacity)) index = 0;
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

void share(Ledger& shared, uint32_t index, uint32_t inode) {
  if (shared.connections[index].shared != 0) return;
  shared.inodes[index] = inode;
  shared.connections[index].shared = 1;
}

bool arrived_at_an_offer(int fd) {
  Endpoint local;
  return NEXT(getsockname)(fd, local.get(), &local.size) == 0 && is_offered_address(local.get(), local.size);
}

// An answer may have been written where the library can't see it, as through stdio.
bool has_sent(int fd) {
  const KeepErrno keep;
  tcp_info info{};
  socklen_t size = sizeof info;
  NEXT(getsockopt)(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_data_segs_out > 0;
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

// The program can't resume in the middle of bytes that it does not know of, so this waits.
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
  if (buffers.size() > IOV_MAX || !matches_mark(fd, mark_of(fd)) || !writable(fd, 0)) return false;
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

  // All of them, since a program that blocks may take a short write for a whole one.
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

}  // namespace

bool matches_mark(int fd, Mark mark) {
  const KeepErrno keep;
  Endpoint client;
  return (NEXT(getpeername)(fd, client.get(), &client.size) == 0 && key_of(client) == mark.inode) ||
         socket_inode(fd) == mark.inode;
}

void note_shared(int fd) {
  const Connection* connection = connection_at(fd);
  const Mark mark = mark_of(fd);
  if (connection != nullptr && connection->shared == 0)
    share(*ledger, mark.index, matches_mark(fd, mark) ? socket_inode(fd) : 0);
}

void enter_connection(int fd, Mark listener, const Endpoint& client) {
  Ledger& shared = *ledger;
  // The last connection with this number was closed where the library could not see it.
  if (const Mark stale = mark_of(fd); stale.kind == Kind::connection) finish_closing(stale);
  uint32_t key = shared.takes_client_keys != 0 ? key_of(client) : 0;
  if (key == 0) key = socket_inode(fd);
  const uint32_t index = claim_entry(shared, key);
  if (index == kNoEntry) return set_mark(fd, {});
  Connection& connection = shared.connections[index];
  connection.shared.store(0, std::memory_order_relaxed);
  connection.client.store(Client::present, std::memory_order_relaxed);
  const Declared declared = offers()[listener.index].declared;
  connection.conversation = {.declared_http = declared == Declared::http,
                             .opaque = declared == Declared::opaque};
  note_activity(connection);
  set_mark(fd, Mark{key, index, Kind::connection, listener.guise, 0, listener.gated, fork_count()});
  count_opened();
}

void recognise_descriptor(int fd) {
  const KeepErrno keep;
  received_descriptors.take(fd);
  if (identify_listener(fd) != nullptr || !arrived_at_an_offer(fd)) return;
  const Ledger* shared = attach(Patience::brief);
  if (shared == nullptr) return;
  const uint32_t inode = socket_inode(fd);
  const uint32_t extent = std::min<uint32_t>(shared->extent, Ledger::kCapacity);
  for (uint32_t index = 0; index < extent; ++index) {
    if (const uint32_t key = shared->keys[index]; key != 0 && shared->identity(index) == inode) {
      return set_mark(
          fd, Mark{.inode = key, .index = index, .kind = Kind::connection, .gated = shared->gated != 0});
    }
  }
}

void note_unseen_read(int fd, bool is_request) {
  const KeepErrno keep;
  if (is_request && mark_of(fd).kind == Kind::none && arrived_at_an_offer(fd)) {
    // Which of the offers it came through is not known, so the most careful one counts.
    const auto opaque = std::ranges::find(offers(), Declared::opaque, &Offer::declared);
    enter_connection(
        fd, {.index = static_cast<uint32_t>(opaque != offers().end() ? opaque - offers().begin() : 0)});
  }
  static std::atomic<bool> parked;
  if (ledger.load()->retired != 0 && !parked.exchange(true)) for_each_marked(Kind::listener, park_listener);
}

void prepare_closing(int fd) {
  Connection* connection = connection_at(fd);
  if (connection == nullptr) return;
  if (mark_of(fd).forks != fork_count()) note_shared(fd);
  if (ledger.load()->signalled != 0 && connection->conversation.has_sent_nothing() && has_sent(fd))
    connection->conversation.protocol = Protocol::endless;
}

Mark begin_closing(int fd) {
  received_descriptors.take(fd);
  foreign_listeners.take(fd);
  const Mark mark = mark_of(fd);
  if (mark.kind == Kind::none || !marks_are_ours()) return {};
  prepare_closing(fd);
  set_mark(fd, {});
  return mark;
}

void finish_closing(Mark mark) {
  if (mark.kind == Kind::listener) note_listener_closed(mark);
  if (mark.kind != Kind::connection) return;
  Ledger& shared = *ledger;
  Connection& connection = shared.connections[mark.index];
  if (shared.keys[mark.index] != mark.inode) return;
  count_closed();
  if (connection.shared == 0 && mark.forks == fork_count()) {
    if (shared.signalled != 0 && connection.client == Client::present &&
        connection.conversation.cut_by_closing())
      ++shared.abandoned;
    return shared.release(mark.index, mark.inode);
  }
  share(shared, mark.index, 0);
  connection.let_go = 1;
}

void note_copy(int from, int to) {
  note_shared(from);
  const Mark mark = mark_of(from);
  if ((mark.kind != Kind::none || mark_of(to).kind != Kind::none) && marks_are_ours()) set_mark(to, mark);
}

void note_activity(Connection& connection) {
  connection.active_at.store(coarse_milliseconds(), std::memory_order_relaxed);
  connection.let_go.store(0, std::memory_order_relaxed);
  had_traffic.store(true, std::memory_order_relaxed);
}

void note_failure(Connection& connection, ssize_t result) {
  if (result < 0 && errno != ECONNRESET && errno != EPIPE) return;
  connection.client.store(result == 0 ? Client::finished_sending : Client::gone, std::memory_order_relaxed);
}

void note_received(Connection& connection, Buffers buffers, ssize_t count) {
  if (count <= 0) return;
  for_each_piece(buffers, count, [&](std::string_view piece) { connection.conversation.received(piece); });
  // The answer to an HTTP request will note the time, which is worth sparing.
  if (connection.conversation.protocol != Protocol::http || connection.let_go != 0) note_activity(connection);
}

void note_sent(Connection& connection, Buffers buffers, ssize_t count) {
  if (count <= 0) return;
  note_activity(connection);
  Conversation& conversation = connection.conversation;
  for_each_piece(buffers, count, [&](std::string_view piece) { conversation.sent(piece); });
  if (conversation.protocol != Protocol::turns) return;
  size_t offered = 0;
  for (const iovec& buffer : buffers) offered += buffer.iov_len;
  if (static_cast<size_t>(count) < offered) ++conversation.asked;  // the rest of the answer is still owed
}

bool send_closing(int fd, Connection& connection, Buffers buffers, int flags, ssize_t& result) {
  const Conversation& conversation = connection.conversation;
  const Ledger& shared = *ledger.load(std::memory_order_relaxed);
  return (shared.retired != 0 || shared.closing != 0) && !conversation.opaque &&
         conversation.in_last_head() && !conversation.told_to_close &&
         (flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE)) == 0 &&
         send_rewritten(fd, connection, buffers, flags, result);
}

}  // namespace kume::preload
