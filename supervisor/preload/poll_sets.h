#pragma once

#include <sys/epoll.h>

#include <span>

// Tracks which of the program's epoll sets watch the listeners. That is known from epoll_ctl, and also read
// from /proc, since some programs fill their sets through io_uring or raw system calls.
namespace kume::preload {

void note_poll_set(int fd);
// After a successful epoll_ctl on a listener; `event` is null for a removal.
void note_membership(int set, int fd, const epoll_event* event);
// Notes whether /proc shows `fd` in the set.
void read_membership(int set, int fd);
// Brings what is known of the listener up to date. If no known set has it, this looks at every descriptor.
void search_poll_sets(int fd);

// Whether the set waits for input on any listener, which then counts as polled. Also true if /proc cannot be
// read.
bool watches_a_listener(int set);

// Calls `visit` with each listener that the set is known to watch for input.
void for_each_listener_in(int set, void (*visit)(int fd));

// How epoll reports the listener. If several sets watch it, the latest of these values that applies.
enum class Trigger { none, level, edge, exclusive };
Trigger trigger_of(int fd);
// Makes edge-triggered sets report the listener again if it is readable.
bool trigger_again(int fd);

// Turns those of the set's `events` that are about a listener into plain EPOLLIN.
void hide_hang_ups(int set, std::span<epoll_event> events);

// Makes `fd` refer to the socket `replacement`, keeping the close-on-exec flag and the place in each known
// set.
void replace_socket(int fd, int replacement);

}  // namespace kume::preload
