#include "preloader/draining.h"

#include <algorithm>

namespace kume::preloader {
namespace {

using namespace std::chrono_literals;
using preload::Connection;
using preload::Ledger;
using preload::Protocol;

// A process that dies inside accept never lowers the count.
constexpr auto kLongestAccept = 2s;
constexpr auto kBetweenCounts = 50ms;
// After `drain_timeout`, while new clients wait: for a connection that came late, and awaits no answer.
constexpr auto kLastChance = 2s;

// The member of Losses under which a connection counts, if it does.
int Losses::* classify(const Connection& connection, const OpenSocket& socket, bool succeeded) {
  const auto& conversation = connection.conversation;
  const auto in_doubt = succeeded ? &Losses::idle : &Losses::streams;
  if (connection.client == preload::Client::gone) return nullptr;
  if (connection.client == preload::Client::finished_sending)
    return conversation.awaits_answer() && conversation.between_requests() ? &Losses::streams : nullptr;
  if (conversation.has_sent_nothing() && socket.spoke) return in_doubt;  // it writes unseen, as through stdio
  if (conversation.protocol == Protocol::http && conversation.awaits_answer()) {
    // An answer that has no stated length ends when the program closes the connection, or exits.
    return conversation.cut_by_closing() || (connection.let_go == 0 && !succeeded) ? &Losses::requests
                                                                                   : nullptr;
  }
  if (connection.let_go != 0 && succeeded) return nullptr;
  if (conversation.is_endless()) return in_doubt;
  if (conversation.protocol == Protocol::turns)
    return conversation.awaits_answer() && !succeeded ? &Losses::requests : in_doubt;
  if (conversation.protocol == Protocol::http) return &Losses::idle;
  if (socket.unread) return &Losses::requests;
  // Bytes that the library has not seen were read some other way, as through stdio or by another program.
  return socket.heard.value_or(connection.shared != 0) ? in_doubt : &Losses::idle;
}

}  // namespace

void Drain::free_entries() {
  if (open_.update(ledger_, listeners_))
    ledger_.sweep_at = std::max<uint32_t>(Ledger::kFirstSweep, 2 * ledger_.used);
}

bool Drain::may_be_web_server(const std::vector<Entry>& entries) const {
  return std::ranges::none_of(entries, [&](Entry entry) {
    const auto& conversation = ledger_.connections[entry.index].conversation;
    return conversation.opaque || conversation.protocol == Protocol::turns;
  });
}

bool Drain::wind_down() {
  if (ledger_.retired != 0) return false;
  open_.hurry();
  open_.update(ledger_, listeners_);
  const std::vector<Entry> entries = entries_of(ledger_);
  if (entries.empty() || !may_be_web_server(entries)) return false;
  ledger_.closing = 1;
  for (const Entry entry : entries) original_.insert(entry.key);
  return true;
}

bool Drain::is_winding_down() {
  open_.update(ledger_, listeners_);
  const std::vector<Entry> entries = entries_of(ledger_);
  if (Clock::now() >= next_look_) {
    lasting_.clear();
    for (const Entry entry : entries) lasting_.insert(entry.key);
    next_look_ = Clock::now() + 1s;
  }
  return may_be_web_server(entries) &&
         std::ranges::any_of(entries, [&](Entry entry) { return lasting_.contains(entry.key); });
}

void Drain::retire(bool overdue) {
  ledger_.retired = 1;
  if (retired_at_ == TimePoint{}) retired_at_ = Clock::now();
  overdue_ = overdue;
  open_.hurry();
}

bool Drain::is_overdue(Entry entry) const {
  return original_.contains(entry.key) || (!ledger_.connections[entry.index].conversation.awaits_answer() &&
                                           Clock::now() - retired_at_ > kLastChance);
}

bool Drain::is_done(Duration grace, const Session::HeldSockets& held) {
  if (ledger_.accepting != 0 && Clock::now() - retired_at_ < kLongestAccept) return false;
  open_.update_sharing(ledger_, listeners_, retired_at_);
  if (ledger_.overflowed != 0 || (ledger_.used > 0 && !overdue_)) return false;
  if (!std::ranges::all_of(entries_of(ledger_), [this](Entry entry) { return is_overdue(entry); }))
    return false;
  const uint32_t last_active = ledger_.last_active;
  const std::chrono::milliseconds quiet(since(last_active));
  if (last_active != 0 && quiet >= 0ms && quiet < grace) return false;
  if (Clock::now() < next_count_) return false;
  count_unseen(held);
  return unseen_ == 0;
}

// A program that accepts through io_uring or its own system calls leaves nothing in the ledger.
void Drain::count_unseen(const Session::HeldSockets& held) {
  if (ledger_.untested == 0 || ledger_.attached == 0) return;
  std::vector<Ledger::Listener> tcp = listeners_;
  std::erase_if(tcp, [](const Ledger::Listener& listener) { return listener.port == 0; });
  const auto open = list_open_sockets(tcp).value_or(OpenSockets{});
  unseen_ =
      open.empty() ? 0 : std::ranges::count_if(held(), [&](uint64_t inode) { return open.contains(inode); });
  if (unseen_ > 0) next_count_ = Clock::now() + kBetweenCounts;
}

void Drain::note_signal(const Session::HeldSockets& held) {
  open_.hurry();
  open_.update_sharing(ledger_, listeners_, Clock::now() - 10ms);
  if (unseen_ > 0) count_unseen(held);
  ledger_.signalled = 1;
}

Losses Drain::losses(bool succeeded) const {
  Losses losses{.requests = static_cast<int>(std::min<uint32_t>(ledger_.abandoned, Ledger::kCapacity))};
  (succeeded ? losses.idle : losses.streams) += unseen_;
  for (const Entry entry : entries_of(ledger_)) {
    if (const auto kind = classify(ledger_.connections[entry.index], open_.last_seen(entry), succeeded))
      ++(losses.*kind);
  }
  return losses;
}

}  // namespace kume::preloader
