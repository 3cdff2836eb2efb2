#include "lending/draining.h"

#include <algorithm>
#include <map>
#include <vector>

#include "lending/open_sockets.h"

namespace kume::lending {
namespace {

using namespace std::chrono_literals;
using preload::Connection;
using preload::Ledger;
using preload::Protocol;

// How long a connection that is owed nothing must have been silent before it may be closed.
constexpr int32_t kQuietBetweenRequestsMs = 1000;
constexpr int32_t kQuietBetweenTurnsMs = 2000;
constexpr int32_t kQuietBeforeFirstRequestMs = 5000;

// A survey walks the kernel's socket table, so it gets a fiftieth of the supervisor's time at most.
constexpr int kSurveyShare = 50;
constexpr Duration kShortestSurveyPause = 20ms;
constexpr Duration kLongestSurveyPause = 500ms;

constexpr Duration kFresh = 10ms;  // two of a draining worker's polls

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

Lease::Drain judge(Ledger& ledger, const std::vector<Entry>& entries,
                   const std::optional<OpenSockets>& sockets) {
  Lease::Drain drain{.done = true};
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

}  // namespace

struct Surveyor::Listing {
  TimePoint began;
  TimePoint fresh_until;
  TimePoint expires;
  std::optional<OpenSockets> sockets;
};

std::shared_ptr<Surveyor::Listing> Surveyor::listing_of(uint32_t listener) {
  static std::map<uint32_t, std::weak_ptr<Listing>> listings;
  std::erase_if(listings, [](const auto& entry) { return entry.second.expired(); });
  auto listing = listings[listener].lock();
  if (!listing) listings[listener] = listing = std::make_shared<Listing>();
  return listing;
}

bool Surveyor::survey(Ledger& ledger, Listeners listeners) {
  const TimePoint began = Clock::now();
  if (began < due_) return false;
  // Read before the list of sockets, which knows nothing of later connections.
  const std::vector<Entry> entries = entries_of(ledger);
  auto sockets = entries.empty() ? std::nullopt : open_sockets_for(entries, listeners);
  verdict_ = judge(ledger, entries, sockets);
  const TimePoint now = Clock::now();
  due_ = now + std::clamp((now - began) * kSurveyShare, kShortestSurveyPause, kLongestSurveyPause);
  if (shared_ && sockets)
    *shared_ = {began, now + std::max<Duration>(now - began, kFresh), due_, std::move(sockets)};
  return true;
}

bool Surveyor::survey_retired(Ledger& ledger, Listeners listeners, TimePoint since) {
  const TimePoint now = Clock::now();
  if (now < due_) return false;
  if (!shared_ && !listeners.empty()) shared_ = listing_of(listeners[0].inode);
  if (!shared_ || shared_->began < since || shared_->expires <= now) return survey(ledger, listeners);

  // Any list can keep it waiting. To let it go, one must be fresh and have all its connections, since only
  // its own survey looks twice for one that is missing.
  std::vector<Entry> entries = entries_of(ledger);
  const size_t missing =
      std::erase_if(entries, [&](Entry entry) { return !shared_->sockets->contains(entry.inode); });
  verdict_ = judge(ledger, entries, shared_->sockets);
  if (verdict_.done && (missing > 0 || now > shared_->fresh_until)) return survey(ledger, listeners);
  due_ = shared_->expires;
  return true;
}

}  // namespace kume::lending
