#pragma once

#include <set>
#include <vector>

#include "preloader/open_connections.h"
#include "preloader/session.h"

namespace kume::preloader {

// Follows a worker's connections while it drains. A connection is waited for until the program or its client
// has closed it. The methods are documented on `Session`, which forwards to them.
class Drain {
 public:
  Drain(preload::ConnectionTable& table, const std::vector<preload::ConnectionTable::Listener>& listeners)
      : table_(table), listeners_(listeners) {}

  // Frees the entries of closed connections. The library asks for this when the table fills up, since it
  // cannot tell when the last of several processes has closed one.
  void free_entries();

  void close_after_answers(bool on) { table_.closing = on ? 1 : 0; }
  bool wind_down();
  bool is_winding_down();
  void retire(bool overdue, bool requests_only);
  bool is_done(Duration grace, const Session::HeldSockets& held);
  void note_signal(const Session::HeldSockets& held);
  Losses losses(bool succeeded) const;

 private:
  bool may_be_web_server(const std::vector<Entry>& entries) const;
  bool is_overdue(Entry entry, Duration grace) const;
  void count_unseen(const Session::HeldSockets& held);

  preload::ConnectionTable& table_;
  const std::vector<preload::ConnectionTable::Listener>& listeners_;
  OpenConnections open_;
  // The keys of the connections that were open at `wind_down`, and of those that were open at the latest of
  // the samples that `is_winding_down` takes once a second.
  std::set<uint32_t> original_;
  std::set<uint32_t> sampled_;
  TimePoint next_sample_;
  bool overdue_ = false;
  bool requests_only_ = false;
  TimePoint retired_at_;
  int unseen_ = 0;  // connections that the program has accepted without the library
  TimePoint next_count_;
};

}  // namespace kume::preloader
