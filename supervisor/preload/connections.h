#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <span>

#include "preload/addresses.h"
#include "preload/fd_table.h"
#include "preload/supervisor_link.h"

// The accepted connections, whose entries in the connection table tell the supervisor when a worker has
// drained.
namespace kume::preload {

// Null unless `fd` is a connection that still has its entry.
inline Connection* connection_at(int fd) {
  const FdInfo info = fd_info(fd);
  if (info.kind != Kind::connection) return nullptr;
  ConnectionTable& shared = *connection_table.load(std::memory_order_relaxed);
  const bool entered = shared.keys[info.index].load(std::memory_order_relaxed) == info.inode;
  return entered ? &shared.connections[info.index] : nullptr;
}

// Adds an accepted connection to the table. `client` is the address that `accept` returned, if known.
void add_connection(int fd, FdInfo listener, const Endpoint& client = {});
// Whether `fd` is still the connection that `info` describes.
bool is_same_connection(int fd, FdInfo info);
// Records that the connection is about to be duplicated, inherited or sent to another process.
void note_shared(int fd);
// Starts tracking a descriptor that another process has sent, if it is a listener or a connection of ours. It
// makes system calls that a sandbox may forbid, so call it only once the program's own calls suggest that it
// is.
void recognise_descriptor(int fd);
// Whether the program serves a listener, yet has never called `accept` through libc. It may be making that
// system call itself, in which case its reads are the only chance to follow connections and to retire it.
inline bool may_accept_unseen() {
  const ConnectionTable* shared = connection_table.load(std::memory_order_relaxed);
  return shared != nullptr && shared->never_accepted.load(std::memory_order_relaxed) != 0 &&
         holds_lent_socket;
}
void note_unseen_read(int fd, bool is_request);

// Call this before `close`. A worker that has yet to give a good answer, and drops a whole request, has
// failed it. In one that works, that is more likely to be a client that has left, and the request only counts
// as unanswered.
void count_if_unanswered(int fd);
// Call this just before `fd` is closed, and pass its result to `finish_closing` afterwards.
FdInfo begin_closing(int fd);
void finish_closing(FdInfo info);
template <class Call>
auto closing(int fd, Call call) {
  const FdInfo info = begin_closing(fd);
  const auto result = call();
  finish_closing(info);
  return result;
}

// Call this before a call such as dup2 that closes `fd` as a side effect, and `finish_closing` after it.
void prepare_closing(int fd);
void note_copy(int from, int to);

using Buffers = std::span<const iovec>;

// `count` is what the read or write returned.
void note_received(Connection& connection, Buffers buffers, ssize_t count);
void note_sent(int fd, Connection& connection, Buffers buffers, ssize_t count);
void note_activity(Connection& connection);

// Call this after a read or write that returned 0 or -1.
void note_failure(Connection& connection, ssize_t result);

// If the worker is retiring and the buffers start within a response's head, sends them with `Connection:
// close` added and gives the result as the program expects it. False if nothing was done.
bool send_closing(int fd, Connection& connection, Buffers buffers, int flags, ssize_t& result);

}  // namespace kume::preload
