#pragma once

#include <set>
#include <vector>

#include "preloader/open_connections.h"
#include "preloader/session.h"

namespace kume::preloader {

// The end of a worker's service. It guesses nothing: a connection is waited for until the program or its
// client has closed it. `Session` describes the calls.
class Drain {
 public:
  Drain(preload::Ledger& ledger, const std::vector<preload::Ledger::Listener>& listeners)
      : ledger_(ledger), listeners_(listeners) {}

  // For a ledger that is filling up with connections which other processes have closed.
  void free_entries();

  bool wind_down();
  bool is_winding_down();
  void retire(bool overdue);
  bool is_done(Duration grace, const Session::HeldSockets& held);
  void note_signal(const Session::HeldSockets& held);
  Losses losses(bool succeeded) const;

 private:
  bool may_be_web_server(const std::vector<Entry>& entries) const;
  bool is_overdue(Entry entry) const;
  void count_unseen(const Session::HeldSockets& held);

  preload::Ledger& ledger_;
  const std::vector<preload::Ledger::Listener>& listeners_;
  OpenConnections open_;
  // The keys of the connections that it had at `wind_down`, and at the latest of the looks that follow each
  // second.
  std::set<uint32_t> original_;
  std::set<uint32_t> lasting_;
  TimePoint next_look_;
  bool overdue_ = false;
  TimePoint retired_at_;
  int unseen_ = 0;  // connections that the program has accepted without the library
  TimePoint next_count_;
};

}  // namespace kume::preloader
