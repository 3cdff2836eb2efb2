#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/clock.h"
#include "preload/layout.h"
#include "preloader/open_sockets.h"

namespace kume::preloader {

// An entry of a worker's connection table.
struct Entry {
  uint32_t index;
  uint32_t key;
  uint32_t identity;  // among OpenSockets
};
std::vector<Entry> entries_of(const preload::ConnectionTable& table);

// Milliseconds since a reading of preload::coarse_milliseconds.
int32_t since(uint32_t coarse_milliseconds);

// Frees the entries of connections that no process holds any more, going by the kernel's list of open
// sockets. Fetching that list is slow, so it is rate-limited, and workers that drain from the same listener
// share it. All instances must be used from one thread.
class OpenConnections {
 public:
  using Listeners = std::span<const preload::ConnectionTable::Listener>;

  // False, with nothing done, if it is too soon after the last time.
  bool update(preload::ConnectionTable& table, Listeners listeners);
  // Like `update`, but may reuse a list that was fetched for another worker after `since`.
  void update_sharing(preload::ConnectionTable& table, Listeners listeners, TimePoint since);
  void reset_rate_limit() { due_ = {}; }

  // What the kernel last said of a connection.
  OpenSocket last_seen(Entry entry) const;

 private:
  struct Listing;
  static std::shared_ptr<Listing> listing_of(uint32_t listener);

  std::shared_ptr<Listing> shared_;
  std::shared_ptr<const OpenSockets> sockets_;
  TimePoint due_;
};

}  // namespace kume::preloader
