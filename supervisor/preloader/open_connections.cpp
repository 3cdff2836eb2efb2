#include "preloader/open_connections.h"

#include <algorithm>
#include <map>

namespace kume::preloader {
namespace {

using namespace std::chrono_literals;
using preload::ConnectionTable;

// Without the kernel's list, a connection counts as closed once a holder has closed it and it has been silent
// for this long.
constexpr int32_t kSilenceAfterClosingMs = 2000;

// A listing walks the kernel's socket table, so it gets a fiftieth of the supervisor's time at most.
constexpr int kShareOfTime = 50;
constexpr Duration kShortestPause = 20ms;
constexpr Duration kLongestPause = 500ms;

bool has_all(const OpenSockets& sockets, const std::vector<Entry>& entries) {
  return std::ranges::all_of(entries, [&](Entry entry) { return sockets.contains(entry.identity); });
}

// The kernel's list can skip a socket while others come and go, so one that is missing gets a second look.
std::optional<OpenSockets> open_sockets_for(const std::vector<Entry>& entries,
                                            std::span<const ConnectionTable::Listener> listeners) {
  auto sockets = list_open_sockets(listeners);
  if (sockets && !has_all(*sockets, entries)) {
    auto again = list_open_sockets(listeners);
    if (!again) return std::nullopt;
    sockets->merge(*again);
  }
  return sockets;
}

}  // namespace

std::vector<Entry> entries_of(const ConnectionTable& table) {
  std::vector<Entry> entries;
  const uint32_t extent = std::min<uint32_t>(table.extent, ConnectionTable::kCapacity);
  for (uint32_t index = 0; index < extent; ++index) {
    if (const uint32_t key = table.keys[index]; key != 0)
      entries.push_back({index, key, table.identity(index)});
  }
  return entries;
}

int32_t since(uint32_t coarse_milliseconds) {
  return static_cast<int32_t>(preload::coarse_milliseconds() - coarse_milliseconds);
}

struct OpenConnections::Listing {
  TimePoint began;
  TimePoint expires;
  std::shared_ptr<const OpenSockets> sockets;
};

std::shared_ptr<OpenConnections::Listing> OpenConnections::listing_of(uint32_t listener) {
  static std::map<uint32_t, std::weak_ptr<Listing>> listings;
  std::erase_if(listings, [](const auto& entry) { return entry.second.expired(); });
  auto listing = listings[listener].lock();
  if (!listing) listings[listener] = listing = std::make_shared<Listing>();
  return listing;
}

bool OpenConnections::update(ConnectionTable& table, Listeners listeners) {
  const TimePoint began = Clock::now();
  if (began < due_) return false;
  // Read the entries first, or a connection accepted after the listing would look closed.
  const std::vector<Entry> entries = entries_of(table);
  auto sockets = entries.empty() ? std::nullopt : open_sockets_for(entries, listeners);
  for (const auto [index, key, identity] : entries) {
    const preload::Connection& connection = table.connections[index];
    const bool closed =
        sockets ? !sockets->contains(identity)
                : connection.closed_by_one != 0 && since(connection.active_at) >= kSilenceAfterClosingMs;
    if (closed) table.release(index, key);
  }
  const TimePoint now = Clock::now();
  due_ = now + std::clamp((now - began) * kShareOfTime, kShortestPause, kLongestPause);
  if (shared_ && sockets)
    *shared_ = {began, due_, sockets_ = std::make_shared<OpenSockets>(*std::move(sockets))};
  return true;
}

void OpenConnections::update_sharing(ConnectionTable& table, Listeners listeners, TimePoint since) {
  const TimePoint now = Clock::now();
  if (now < due_ || listeners.empty()) return;
  if (!shared_) shared_ = listing_of(listeners[0].inode);
  // If an entry is missing from the shared list, fetch a new one: only `update` double-checks before freeing.
  if (shared_->began < since || shared_->expires <= now || !has_all(*shared_->sockets, entries_of(table))) {
    update(table, listeners);
    return;
  }
  sockets_ = shared_->sockets;
  due_ = shared_->expires;
}

OpenSocket OpenConnections::last_seen(Entry entry) const {
  return sockets_ && sockets_->contains(entry.identity) ? sockets_->at(entry.identity) : OpenSocket{};
}

}  // namespace kume::preloader
