#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/clock.h"
#include "preload/layout.h"
#include "preloader/open_sockets.h"

namespace kume::preloader {

// An entry of a worker's ledger.
struct Entry {
  uint32_t index;
  uint32_t key;
  uint32_t identity;  // among OpenSockets
};
std::vector<Entry> entries_of(const preload::Ledger& ledger);

// Milliseconds since a time that the library noted.
int32_t since(uint32_t coarse_milliseconds);

// Frees the entries of connections that no process holds any more, going by the kernel's list of open
// sockets. That list is dear, so it is taken seldom, and workers that drain from one listener share it. All
// of these belong to one thread.
class OpenConnections {
 public:
  using Listeners = std::span<const preload::Ledger::Listener>;

  // False, with nothing done, if it is too soon after the last time.
  bool update(preload::Ledger& ledger, Listeners listeners);
  // The same, but it may go by a list that another worker has taken after `since`.
  void update_sharing(preload::Ledger& ledger, Listeners listeners, TimePoint since);
  void hurry() { due_ = {}; }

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
