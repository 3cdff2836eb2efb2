#pragma once

#include "preload/listeners.h"

// Taking connections from a listener that other workers wait on too. A program that was written to run alone
// counts on `accept` once it has been told of a connection, so that one is accepted, and reserved for it,
// before it is told.
namespace kume::preload {

// Whether a connection may be left to a less loaded worker.
enum class Sharing { fair, first_come };

// Never blocks for long. EAGAIN stands for every reason why this worker has nothing to accept.
int try_accept(int fd, View& view, sockaddr* address, socklen_t* size, int flags,
               Sharing sharing = Sharing::fair);

// Before the program's `accept`, or one on its behalf.
void note_accepting(int fd);

// Set once the program has shown that it expects EAGAIN, or waits in a way that would not report a reserved
// connection. Nothing is reserved from then on.
inline std::atomic<bool> bears_lost_races;
inline std::atomic<int> reservations;

// Whether `fd` is a listener with a reserved connection.
bool has_reserved(int fd);
// For a listener that the kernel calls readable. False if the program must not be told so.
bool reserve(int fd);
// Completes an `accept` with the reserved connection, or gives -1.
int take_reserved(View& view, sockaddr* address, socklen_t* size, int flags);

}  // namespace kume::preload
