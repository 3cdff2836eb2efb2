#pragma once

#include <deque>
#include <functional>

#include "base/thread_pool.h"
#include "store/backend.h"

namespace kume::store {

// Runs a back end's blocking calls on a thread, for the event loop. Operations that come while one batch is
// being committed form the next, so the number of commits does not grow with the load.
class Store {
 public:
  // Called once, later, on the loop: after the commit, or with an error by the timeout, whatever the back end
  // is stuck in.
  using Done = std::function<void(const StoreResult<Outcome>&)>;

  Store(EventLoop& loop, std::unique_ptr<Backend> backend, Duration timeout);

  // Opens the back end and tries every kind of operation on it, leaving nothing behind. Call it first, if at
  // all.
  void open(Done done);
  void submit(Operation operation, Done done);
  // False while a batch is running, in which case the destructor would wait for it.
  bool idle() const { return thread_.idle(); }

 private:
  struct Caller {
    Done done;  // empty once it has been called
    TimePoint deadline;
    size_t operation = 0;     // its place in the batch
    int64_t added_after = 0;  // what later callers added in the same merged operation
  };

  struct Batch {
    std::vector<Operation> operations;
    TimePoint deadline = TimePoint::max();  // the latest of its callers' deadlines
  };
  using Outcomes = StoreResult<std::vector<Outcome>>;

  void send(std::function<Outcomes()> run);
  Outcomes run_batch();
  Batch take_batch();
  void finish(const Outcomes& outcomes);
  void discount_blocked_loop();
  void expire();
  void log_failure(const StoreError& failure);

  EventLoop& loop_;
  std::unique_ptr<Backend> backend_;
  Duration timeout_;
  std::mutex mutex_;  // guards the two below, as the thread takes its batch itself, as late as it can
  std::deque<std::pair<Operation, Caller>> waiting_;
  std::vector<Caller> sent_;
  std::string last_failure_;  // empty while the store works
  Timer send_timer_;
  Timer deadline_timer_;
  ThreadPool thread_;
};

}  // namespace kume::store
