#pragma once

#include "preload/listeners.h"

// Accepts from a listener that other workers wait on too. A program that was written to run alone expects
// `accept` to succeed once poll has reported the listener readable. So the library accepts the connection
// first, reserves it for the program, and only then reports it.
namespace kume::preload {

// Whether a connection may be left to a less loaded worker.
enum class Sharing { fair, first_come };

// A non-blocking accept. It fails with EAGAIN whenever this worker gets no connection, whatever the reason.
int try_accept(int fd, ListenerView& view, sockaddr* address, socklen_t* size, int flags,
               Sharing sharing = Sharing::fair);

// Records that the program accepts on `fd`. Call it before each accept, the library's own included.
void note_accepting(int fd);

// Set once the program has shown that it expects EAGAIN, or waits in a way that would not report a reserved
// connection. Nothing is reserved from then on.
inline std::atomic<bool> handles_eagain;
inline std::atomic<int> reservations;

// Whether `fd` is a listener with a reserved connection.
bool has_reserved(int fd);
// Accepts and reserves a connection from a listener that poll found readable. False if there was none after
// all, in which case the listener must not be reported to the program.
bool reserve(int fd);
// Completes an `accept` with the reserved connection, or gives -1.
int take_reserved(ListenerView& view, sockaddr* address, socklen_t* size, int flags);

}  // namespace kume::preload
