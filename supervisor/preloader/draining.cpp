#include "preloader/draining.h"

#include <algorithm>

namespace kume::preloader {
namespace {

using namespace std::chrono_literals;
using preload::Connection;
using preload::ConnectionTable;
using preload::Protocol;

// How long to wait for ConnectionTable::accepting to reach 0. A process that dies in accept never lowers it.
constexpr auto kLongestAccept = 2s;
constexpr auto kBetweenCounts = 50ms;
// Once `drain_timeout` has passed, a connection that was opened during the wind-down and has no request in
// progress is waited for only this long, because new clients are queueing.
constexpr auto kIdleWaitWhenOverdue = 2s;

// The member of Losses under which a connection counts, if it does.
int Losses::* classify(const Connection& connection, const OpenSocket& socket, bool succeeded) {
  const auto& conversation = connection.conversation;
  const auto in_doubt = succeeded ? &Losses::idle : &Losses::streams;
  if (connection.client == preload::Client::gone) return nullptr;
  if (connection.client == preload::Client::finished_sending)
    return conversation.awaits_answer() && conversation.between_requests() ? &Losses::streams : nullptr;
  if (conversation.has_sent_nothing() && socket.has_sent) return in_doubt;  // written through stdio, say
  if (conversation.protocol == Protocol::http && conversation.awaits_answer()) {
    // An answer that has no stated length ends when the program closes the connection, or exits.
    return conversation.cut_by_closing() || (connection.closed_by_one == 0 && !succeeded) ? &Losses::requests
                                                                                          : nullptr;
  }
  if (connection.closed_by_one != 0 && succeeded) return nullptr;
  if (conversation.is_streaming()) return in_doubt;
  if (conversation.protocol == Protocol::request_reply)
    return conversation.awaits_answer() && !succeeded ? &Losses::requests : in_doubt;
  if (conversation.protocol == Protocol::http) return &Losses::idle;
  if (socket.unread) return &Losses::requests;
  // Bytes that the library has not seen were read some other way, as through stdio or by another program.
  return socket.has_received.value_or(connection.shared != 0) ? in_doubt : &Losses::idle;
}

}  // namespace

void Drain::free_entries() {
  if (open_.update(table_, listeners_))
    table_.sweep_at = std::max<uint32_t>(ConnectionTable::kFirstSweep, 2 * table_.used);
}

bool Drain::may_be_web_server(const std::vector<Entry>& entries) const {
  return std::ranges::none_of(entries, [&](Entry entry) {
    const auto& conversation = table_.connections[entry.index].conversation;
    return conversation.opaque || conversation.protocol == Protocol::request_reply;
  });
}

bool Drain::wind_down() {
  if (table_.retired != 0) return false;
  open_.reset_rate_limit();
  open_.update(table_, listeners_);
  const std::vector<Entry> entries = entries_of(table_);
  if (entries.empty() || !may_be_web_server(entries)) return false;
  table_.closing = 1;
  for (const Entry entry : entries) original_.insert(entry.key);
  return true;
}

bool Drain::is_winding_down() {
  open_.update(table_, listeners_);
  const std::vector<Entry> entries = entries_of(table_);
  if (Clock::now() >= next_sample_) {
    sampled_.clear();
    for (const Entry entry : entries) sampled_.insert(entry.key);
    next_sample_ = Clock::now() + 1s;
  }
  return may_be_web_server(entries) &&
         std::ranges::any_of(entries, [&](Entry entry) { return sampled_.contains(entry.key); });
}

void Drain::retire(bool overdue, bool requests_only) {
  table_.retired = 1;
  if (retired_at_ == TimePoint{}) retired_at_ = Clock::now();
  overdue_ = overdue || requests_only;
  requests_only_ = requests_only;
  open_.reset_rate_limit();
}

bool Drain::is_overdue(Entry entry, Duration grace) const {
  if (const auto& conversation = table_.connections[entry.index].conversation; requests_only_)
    return !conversation.awaits_answer() && Clock::now() - retired_at_ > grace;
  return original_.contains(entry.key) || (!table_.connections[entry.index].conversation.awaits_answer() &&
                                           Clock::now() - retired_at_ > kIdleWaitWhenOverdue);
}

bool Drain::is_done(Duration grace, const Session::HeldSockets& held) {
  if (table_.accepting != 0 && Clock::now() - retired_at_ < kLongestAccept) return false;
  open_.update_sharing(table_, listeners_, retired_at_);
  if (table_.overflowed != 0 || (table_.used > 0 && !overdue_)) return false;
  if (!std::ranges::all_of(entries_of(table_), [&](Entry entry) { return is_overdue(entry, grace); }))
    return false;
  const uint32_t last_active = table_.last_active;
  const std::chrono::milliseconds quiet(since(last_active));
  if (last_active != 0 && quiet >= 0ms && quiet < grace) return false;
  if (Clock::now() < next_count_) return false;
  count_unseen(held);
  return unseen_ == 0;
}

// A program that accepts through io_uring or its own system calls leaves nothing in the connection table.
void Drain::count_unseen(const Session::HeldSockets& held) {
  if (table_.never_accepted == 0 || table_.attached == 0) return;
  std::vector<ConnectionTable::Listener> tcp = listeners_;
  std::erase_if(tcp, [](const ConnectionTable::Listener& listener) { return listener.port == 0; });
  const auto open = list_open_sockets(tcp).value_or(OpenSockets{});
  unseen_ =
      open.empty() ? 0 : std::ranges::count_if(held(), [&](uint64_t inode) { return open.contains(inode); });
  if (unseen_ > 0) next_count_ = Clock::now() + kBetweenCounts;
}

void Drain::note_signal(const Session::HeldSockets& held) {
  open_.reset_rate_limit();
  open_.update_sharing(table_, listeners_, Clock::now() - 10ms);
  if (unseen_ > 0) count_unseen(held);
  table_.signalled = 1;
}

Losses Drain::losses(bool succeeded) const {
  Losses losses{.requests =
                    static_cast<int>(std::min<uint32_t>(table_.abandoned, ConnectionTable::kCapacity))};
  (succeeded ? losses.idle : losses.streams) += unseen_;
  for (const Entry entry : entries_of(table_)) {
    if (const auto kind = classify(table_.connections[entry.index], open_.last_seen(entry), succeeded))
      ++(losses.*kind);
  }
  return losses;
}

}  // namespace kume::preloader
