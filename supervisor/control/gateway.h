#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "control/backend.h"

namespace kume::control {

// Carries one command's progress from the supervising thread, which must not wait, to its client's.
class Mailbox {
 public:
  struct Mail {
    std::deque<std::string> progress;
    std::optional<Outcome> outcome;
  };

  void add_progress(std::string line);
  void finish(Outcome outcome);
  Mail collect(Duration patience);
  // The client has the outcome, or has gone.
  void close();
  // Returns at once unless there is an outcome that the client has yet to get.
  void await_delivery(TimePoint deadline);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Mail mail_;
  bool finished_ = false;
  bool closed_ = false;
};

// The clients' threads' way to the Backend, which they may outlive.
class Gateway {
 public:
  explicit Gateway(Backend& backend) : backend_(&backend) {}

  // Never older than the call; null if the supervisor does not answer. However many clients ask, the
  // supervising thread makes one at a time, and a whole one serves all that were waiting.
  std::shared_ptr<const Snapshot> snapshot(const Scope& scope);
  // Null once closed.
  std::shared_ptr<Mailbox> submit(Command command);

  void await_deliveries(Duration patience);
  // Waits for the calls that are inside the Backend, and lets no more in.
  void close();

 private:
  std::mutex snapshot_mutex_;
  std::shared_ptr<const Snapshot> latest_;  // whole
  TimePoint latest_began_;
  std::mutex submit_mutex_;
  std::vector<std::weak_ptr<Mailbox>> mailboxes_;
  Backend* backend_;  // changed under both mutexes
};

}  // namespace kume::control
