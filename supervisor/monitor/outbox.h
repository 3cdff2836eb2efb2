#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "monitor/delivery.h"

namespace kume::monitor {

// Sends one target's alerts in order, and tries each again until it arrives. Any thread may use it.
class Outbox {
 public:
  // `name` is for messages.
  Outbox(std::string name, Deliver deliver) : name_(std::move(name)), deliver_(std::move(deliver)) {}

  void add(logs::Record event);
  // Sends until `stop` is called, on the caller's thread.
  void run();
  // From now on it waits for no retry: it makes one more attempt, and stops at the next failure.
  void stop_retrying();
  // Waits for that, or until everything has been sent.
  void stop(TimePoint deadline);
  std::vector<logs::Record> unsent() const;

  // One attempt, past the queue.
  Result<std::monostate, DeliveryError> send_now(const logs::Record& event) const { return deliver_(event); }
  const std::string& name() const { return name_; }

 private:
  const std::string name_;
  const Deliver deliver_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<logs::Record> queue_;
  uint64_t dropped_ = 0;
  bool hurried_ = false;
  bool stopped_ = false;
};

}  // namespace kume::monitor
