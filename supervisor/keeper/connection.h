#pragma once

#include <functional>

#include "common/event_loop.h"
#include "keeper/channel.h"

namespace kume::keeper {

// A channel on the event loop. `handle` is called when there may be a message, or room to send one.
struct Connection {
  Connection(EventLoop& loop, Fd socket, std::function<void()> handle)
      : channel(std::move(socket)),
        watch(loop, channel.fd(), EPOLLIN, [this, handle = std::move(handle)](uint32_t) {
          flush();
          handle();
        }) {}

  void flush() {
    channel.flush();
    watch.change(channel.has_backlog() ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }

  Channel channel;
  Watch watch;
};

}  // namespace kume::keeper
