#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <span>

#include "preload/addresses.h"
#include "preload/lender.h"
#include "preload/marks.h"

// The accepted connections, whose entries in the ledger tell the supervisor when a worker has drained.
namespace kume::preload {

// Null unless `fd` is a connection that still has its entry.
inline Connection* connection_at(int fd) {
  const Mark mark = mark_of(fd);
  if (mark.kind != Kind::connection) return nullptr;
  Ledger& shared = *ledger.load(std::memory_order_relaxed);
  const bool entered = shared.keys[mark.index].load(std::memory_order_relaxed) == mark.inode;
  return entered ? &shared.connections[mark.index] : nullptr;
}

// `client` is what `accept` gave, if that is known.
void enter_connection(int fd, Mark listener, const Endpoint& client = {});
// Whether the descriptor is still the connection that it is marked as.
bool matches_mark(int fd, Mark mark);
// Another descriptor may come to refer to it.
void note_shared(int fd);
// Marks a descriptor that another process has sent, if it is a listener or a connection of ours. Call it once
// the program's own calls have shown that it may be.
void recognise_descriptor(int fd);
// Whether the program serves a listener, yet has never called `accept` through libc. It may be making that
// system call itself, in which case its reads are the only chance to follow connections and to retire it.
inline bool may_accept_unseen() {
  const Ledger* shared = ledger.load(std::memory_order_relaxed);
  return shared != nullptr && shared->untested.load(std::memory_order_relaxed) != 0 && holds_lent_socket;
}
void note_unseen_read(int fd, bool is_request);

// Just before `fd` is closed. Gives what `finish_closing` needs afterwards.
Mark begin_closing(int fd);
void finish_closing(Mark mark);
template <class Call>
auto closing(int fd, Call call) {
  const Mark mark = begin_closing(fd);
  const auto result = call();
  finish_closing(mark);
  return result;
}

// Before a call that may close `fd` in passing, after which `finish_closing` is due.
void prepare_closing(int fd);
void note_copy(int from, int to);

using Buffers = std::span<const iovec>;

// `count` is the result of the call that moved them.
void note_received(Connection& connection, Buffers buffers, ssize_t count);
void note_sent(Connection& connection, Buffers buffers, ssize_t count);
void note_activity(Connection& connection);

// After a read or write that moved nothing.
void note_failure(Connection& connection, ssize_t result);

// If the worker is retiring and the buffers start within a response's head, sends them with `Connection:
// close` added and gives the result as the program expects it. False if nothing was done.
bool send_closing(int fd, Connection& connection, Buffers buffers, int flags, ssize_t& result);

}  // namespace kume::preload
