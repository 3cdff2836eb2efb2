#include "os/message_reader.h"

namespace kume::os {
namespace {

constexpr size_t kBufferSize = 4096;

// Takes one datagram, or this many bytes of a stream. Any descriptors are dropped.
void discard(const Fd& socket, size_t size) {
  char buffer[kBufferSize];
  ::recv(socket.get(), buffer, size, MSG_DONTWAIT);
}

// It takes no descriptor. An empty datagram shows by its sender's credentials, which find no room.
bool has_message(const Fd& socket) {
  char byte = 0;
  iovec part{&byte, 1};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1};
  const ssize_t size = ::recvmsg(socket.get(), &header, MSG_PEEK | MSG_DONTWAIT);
  return size > 0 || (size == 0 && (header.msg_flags & MSG_CTRUNC) != 0);
}

}  // namespace

MessageReader::MessageReader(EventLoop& loop, BlockingPool& pool, std::shared_ptr<const Fd> socket,
                             Handler handler)
    : loop_(loop), pool_(pool), socket_(std::move(socket)), handler_(std::move(handler)) {}

void MessageReader::watch() {
  watch_.emplace(loop_, fd(), EPOLLIN, [this](uint32_t) { read(); });
}

void MessageReader::read() {
  char buffer[kBufferSize];
  for (int turn = 0; turn < 16 && !*paused_; ++turn) {
    Received received = receive_with_fds(fd(), buffer, MSG_PEEK);
    if (received.size < 0) return;
    // The end of a stream. A datagram always names its sender.
    if (received.size == 0 && !received.sender && !received.truncated) return watch_.reset();
    const auto size = static_cast<size_t>(received.size);
    handler_({buffer, size}, received);
    if (received.fds.empty() && !received.truncated) {
      discard(*socket_, size);
      continue;
    }
    *paused_ = true;
    watch_.reset();
    const auto drop = [socket = socket_, size,
                       fds = std::make_shared<std::vector<Fd>>(std::move(received.fds))] {
      discard(*socket, size);
      fds->clear();
    };
    pool_.post(pool_key(), drop, [this, alive = std::weak_ptr(paused_)] {
      if (alive.expired()) return;
      *paused_ = false;
      watch();
    });
  }
}

void MessageReader::close() {
  watch_.reset();
  ::shutdown(fd(), SHUT_RD);
  paused_ = std::make_shared<bool>(true);
  if (!has_message(*socket_)) return;
  pool_.post(pool_key(), [socket = socket_] {
    while (has_message(*socket)) discard(*socket, kBufferSize);
  });
}

}  // namespace kume::os
