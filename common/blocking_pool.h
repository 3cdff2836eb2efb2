#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "common/event_loop.h"

namespace kume {

// Runs calls that may hang, such as those on a network mount, away from the event loop. Jobs with the same
// key run one at a time, in order. One thread does them all until it is stuck; then more are started, so a
// job that hangs holds up only its own key.
class BlockingPool {
 public:
  // Dropping it cancels the job: `done` is not called, and `work` is skipped unless it has begun.
  using Job = std::shared_ptr<void>;

  explicit BlockingPool(EventLoop& loop);
  ~BlockingPool();  // waits for nothing

  // `work` may outlive its caller, so it must own all that it uses. `done` gets its result on the loop's
  // thread.
  template <class Work, class Done>
  [[nodiscard]] Job run(std::string key, Work work, Done done) {
    const auto result = std::make_shared<std::optional<decltype(work())>>();
    Job job = std::make_shared<char>();
    enqueue(
        std::move(key), job, [result, work = std::move(work)] { result->emplace(work()); },
        [result, done = std::move(done)] { done(std::move(**result)); });
    return job;
  }
  // The same with a time limit, after which `done` gets nothing.
  template <class Work, class Done>
  void run_within(std::string key, Duration limit, Work work, Done done) {
    using Outcome = std::optional<decltype(work())>;
    const auto timed = timed_.emplace(timed_.end());
    const auto finish = [this, timed, done = std::move(done)](Outcome outcome) {
      timed_.erase(timed);
      done(std::move(outcome));
    };
    timed->job = run(std::move(key), std::move(work), [finish](auto result) { finish(std::move(result)); });
    timed->limit.emplace(loop_, [finish] { finish(std::nullopt); }).after(limit);
  }
  // The same for a job that cannot be cancelled.
  void post(std::string key, std::function<void()> work, std::function<void()> done = [] {});

  // Calls `done` for the jobs that have finished, before the loop's next turn. If none has, it waits this
  // long.
  void finish_jobs(std::chrono::microseconds patience = {});
  // The key of a job that has been running for this long, if there is one.
  std::optional<std::string> stuck_for(Duration time) const;

 private:
  struct Shared;
  struct Timed {
    Job job;
    std::optional<Timer> limit;
  };

  void enqueue(std::string key, const Job& job, std::function<void()> work, std::function<void()> done);
  void add_threads_if_stuck();

  EventLoop& loop_;
  std::list<Timed> timed_;
  std::shared_ptr<Shared> shared_;
  Watch finished_watch_;
  Timer stuck_timer_;
};

}  // namespace kume
