#pragma once

#include <set>
#include <vector>

#include "lending/lease.h"
#include "lending/open_connections.h"

namespace kume::lending {

// The end of a worker's service. It guesses nothing: a connection is waited for until the program or its
// client has closed it. `Lease` describes the calls.
class Drain {
 public:
  Drain(preload::Ledger& ledger, const std::vector<preload::Ledger::Listener>& listeners)
      : ledger_(ledger), listeners_(listeners) {}

  // For a ledger that is filling up with connections which other processes have closed.
  void free_entries();

  bool wind_down();
  bool is_winding_down();
  void retire(bool overdue);
  bool is_done(Duration grace, const Lease::HeldSockets& held);
  void note_signal(const Lease::HeldSockets& held);
  Losses losses(bool succeeded) const;

 private:
  bool speaks_only_http(const std::vector<Entry>& entries) const;
  void count_unseen(const Lease::HeldSockets& held);

  preload::Ledger& ledger_;
  const std::vector<preload::Ledger::Listener>& listeners_;
  OpenConnections open_;
  std::set<uint32_t> earlier_;  // the keys of the connections that it had at `wind_down`
  TimePoint retired_at_;
  int unseen_ = 0;  // connections that the program has accepted without the library
  TimePoint next_count_;
};

}  // namespace kume::lending
