#include "lending/draining.h"

#include <algorithm>
#include <vector>

#include "lending/open_sockets.h"

namespace kume::lending {
namespace {

using preload::Connection;
using preload::Ledger;
using preload::Protocol;

// How long a connection that is owed nothing must have been silent before it may be closed.
constexpr int32_t kQuietBetweenRequestsMs = 1000;
constexpr int32_t kQuietBetweenTurnsMs = 2000;
constexpr int32_t kQuietBeforeFirstRequestMs = 5000;

struct Entry {
  uint32_t index;
  uint32_t inode;
};

std::vector<Entry> entries_of(const Ledger& ledger) {
  std::vector<Entry> entries;
  const uint32_t extent = std::min<uint32_t>(ledger.extent, Ledger::kCapacity);
  for (uint32_t index = 0; index < extent; ++index) {
    if (const uint32_t inode = ledger.inodes[index]; inode != 0) entries.push_back({index, inode});
  }
  return entries;
}

// The kernel's list can skip a socket while others come and go, so one that is missing gets a second look.
std::optional<OpenSockets> open_sockets_for(const std::vector<Entry>& entries,
                                            std::span<const Ledger::Listener> listeners) {
  auto sockets = list_open_sockets(listeners);
  if (sockets && std::ranges::any_of(entries, [&](Entry entry) { return !sockets->contains(entry.inode); })) {
    auto again = list_open_sockets(listeners);
    if (!again) return std::nullopt;
    sockets->merge(*again);
  }
  return sockets;
}

int32_t silence(const Connection& connection) {
  const uint32_t active_at = connection.active_at;
  return static_cast<int32_t>(preload::coarse_milliseconds() - active_at);
}

bool is_busy(const Connection& connection, const OpenSocket& socket) {
  const auto& conversation = connection.conversation;
  // Bytes that the library has not seen were read some other way, as through stdio or by another program.
  if (conversation.protocol == Protocol::unknown)
    return socket.heard.value_or(socket.unread || connection.shared != 0);
  return socket.unread || conversation.protocol == Protocol::endless ||
         conversation.asked != conversation.answered;
}

bool is_quiet(const Connection& connection) {
  switch (connection.conversation.protocol) {
    case Protocol::unknown:
      return silence(connection) >= kQuietBeforeFirstRequestMs;
    case Protocol::http:
      return silence(connection) >= kQuietBetweenRequestsMs;
    default:
      return silence(connection) >= kQuietBetweenTurnsMs;
  }
}

}  // namespace

Lease::Drain survey(Ledger& ledger, std::span<const Ledger::Listener> listeners) {
  Lease::Drain drain{.done = true};
  // Read before the list of sockets, which knows nothing of later connections.
  const std::vector<Entry> entries = entries_of(ledger);
  if (entries.empty()) return drain;
  const auto sockets = open_sockets_for(entries, listeners);
  for (const auto [index, inode] : entries) {
    const Connection& connection = ledger.connections[index];
    const bool closed = sockets ? !sockets->contains(inode)
                                : connection.let_go != 0 && silence(connection) >= kQuietBetweenTurnsMs;
    if (closed) ledger.release(index, inode);
    if (ledger.inodes[index] != inode) continue;
    const bool busy = is_busy(connection, sockets && !closed ? sockets->at(inode) : OpenSocket{});
    ++drain.open;
    drain.busy += busy ? 1 : 0;
    drain.done = drain.done && !busy && is_quiet(connection);
  }
  return drain;
}

}  // namespace kume::lending
