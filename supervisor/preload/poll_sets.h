#pragma once

#include <sys/epoll.h>

#include <span>

// The program's epoll sets. Their contents are read from /proc, since libuv fills them through io_uring,
// where no replaced function sees it.
namespace kume::preload {

void note_poll_set(int fd);

// Whether the set waits for input on any listener. True also if there is no telling.
bool watches_a_listener(int set);

// Turns those of the set's `events` that are about a listener into plain EPOLLIN.
void hide_hang_ups(int set, std::span<epoll_event> events);

// Makes `fd` refer to the socket `replacement`, which is then closed, keeping the close-on-exec flag and the
// place in each epoll set. Tells whether it had a place with EPOLLEXCLUSIVE.
bool replace_socket(int fd, int replacement);

}  // namespace kume::preload
