#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/backend.h"

namespace kume::server {

// Carries one command's progress from the supervising thread, which must not wait, to its client's.
class ReplyQueue {
 public:
  struct Batch {
    std::deque<std::string> progress;
    std::optional<api::Outcome> outcome;
  };

  void add_progress(std::string line);
  void finish(api::Outcome outcome);
  Batch collect(Duration timeout);
  // The client has the outcome, or has gone.
  void close();
  // Returns at once unless there is an outcome that the client has yet to get.
  void await_delivery(TimePoint deadline);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Batch batch_;
  bool finished_ = false;
  bool closed_ = false;
};

// Lets the connections' threads call the Backend safely, although they may outlive it.
class BackendProxy {
 public:
  explicit BackendProxy(Backend& backend) : backend_(&backend) {}

  // A snapshot taken after this call began, or null if the supervisor does not answer. Only one is taken at
  // a time, and one that holds every service is shared by all the callers that were waiting.
  std::shared_ptr<const api::Status> snapshot(const Scope& scope);
  std::optional<std::string> setup(const std::string& service, bool with_variables);
  // Null once closed.
  std::shared_ptr<ReplyQueue> submit(api::Command command);

  // Waits until each finished command's client has been sent its outcome.
  void await_deliveries(Duration timeout);
  // Waits for the calls that are inside the Backend, and lets no more in.
  void close();

 private:
  std::mutex snapshot_mutex_;
  std::shared_ptr<const api::Status> latest_;  // whole
  TimePoint latest_began_;
  std::mutex submit_mutex_;
  std::vector<std::weak_ptr<ReplyQueue>> queues_;
  Backend* backend_;  // changed under both mutexes
};

}  // namespace kume::server
