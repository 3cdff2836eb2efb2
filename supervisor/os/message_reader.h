#pragma once

#include <memory>

#include "common/blocking_pool.h"
#include "os/unix_socket.h"

namespace kume::os {

// Reads a Unix socket on which a worker, or anyone else, may send descriptors. Dropping one can block for as
// long as its sender likes, as with a socket that lingers. So that happens on the pool, and only this reader
// waits for it.
class MessageReader {
 public:
  // A message leaves the socket only after the handler returns, so our own death cannot lose it.
  using Handler = std::function<void(std::string_view text, const Received& received)>;

  MessageReader(EventLoop& loop, BlockingPool& pool, std::shared_ptr<const Fd> socket, Handler handler);
  MessageReader(const MessageReader&) = delete;
  MessageReader& operator=(const MessageReader&) = delete;

  int fd() const { return socket_->get(); }
  // Begins to handle messages as they come.
  void watch();
  // Handles a bounded number of those that are waiting.
  void read();
  // Refuses any further message, in every process that holds the socket, and drops those that are waiting.
  void close();

 private:
  std::string pool_key() const { return fmt::format("socket/{}", fd()); }

  EventLoop& loop_;
  BlockingPool& pool_;
  std::shared_ptr<const Fd> socket_;
  Handler handler_;
  std::optional<Watch> watch_;
  std::shared_ptr<bool> paused_ =
      std::make_shared<bool>(false);  // shared, so that a job can tell we are gone
};

}  // namespace kume::os
