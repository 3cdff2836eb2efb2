#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "common/clock.h"

namespace kume::logs {

// Writes to a descriptor that may block for ever, from a thread of its own. Other processes share the
// open file, so it cannot be made non-blocking.
class ConsoleQueue {
 public:
  explicit ConsoleQueue(int fd);
  ConsoleQueue(const ConsoleQueue&) = delete;
  ConsoleQueue& operator=(const ConsoleQueue&) = delete;
  ~ConsoleQueue();  // does not wait

  // For a descriptor that leads to the journal, before the first `push`: each service's lines then get its
  // name as their identifier.
  void use_journal();

  // Each service has its own quota of the queue, so that one service's flood crowds out no other.
  bool has_room(const std::string& service) const;
  // Output is waiting, and none has been taken for some seconds.
  bool stalled() const;
  bool empty() const;

  void push(const std::string& service, std::string lines);
  // Waits until all is written or the console stalls, for a bounded time, and drops the rest.
  void drain();
  // The lines that could not be written since the last call, by service.
  std::map<std::string, uint64_t> take_losses();

 private:
  struct State;
  std::shared_ptr<State> state_;  // the thread may outlive us, stuck in a write
};

}  // namespace kume::logs
