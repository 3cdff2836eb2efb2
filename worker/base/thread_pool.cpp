#include "base/thread_pool.h"

#include <sys/resource.h>

#include "base/log.h"

namespace kume {

constexpr Duration kIdleLimit = std::chrono::milliseconds(200);

ThreadPool::ThreadPool(EventLoop& loop, Options options)
    : loop_(loop), options_(std::move(options)), idle_timer_(loop, [this] { end_threads(); }) {}

void ThreadPool::end_threads() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  stopping_ = false;
}

void ThreadPool::submit(Job job) {
  if (running_ < options_.threads && waiting_.empty()) return start(std::move(job));
  if (waiting_.size() >= options_.queue) drop_abandoned();
  if (waiting_.size() < options_.queue) {
    waiting_.push_back(std::move(job));
  } else {
    job.done(false);
  }
  if (options_.on_queue_change) options_.on_queue_change(waiting_.size());
}

void ThreadPool::start(Job job) {
  try {
    if (threads_.size() <= running_) threads_.emplace_back([this] { run_thread(); });
  } catch (const std::system_error& failure) {
    log_message("cannot start a thread: {}", failure.what());
    return job.done(false);
  }
  ++running_;
  idle_timer_.cancel();
  {
    const std::lock_guard lock(mutex_);
    started_.push_back(std::move(job));
  }
  wake_.notify_one();
}

void ThreadPool::finish(const Job& job) {
  if (--running_ == 0) idle_timer_.after(kIdleLimit);
  while (running_ < options_.threads && !waiting_.empty()) {
    Job next = std::move(waiting_.front());
    waiting_.pop_front();
    if (next.abandoned && next.abandoned()) {
      next.done(false);
    } else {
      start(std::move(next));
    }
  }
  if (options_.on_queue_change) options_.on_queue_change(waiting_.size());
  job.done(true);
}

void ThreadPool::drop_abandoned() {
  std::list<Job> dropped;  // set aside first, as `done` may submit
  for (auto job = waiting_.begin(); job != waiting_.end();) {
    const auto current = job++;
    if (current->abandoned && current->abandoned()) dropped.splice(dropped.end(), waiting_, current);
  }
  for (const Job& job : dropped) job.done(false);
}

void ThreadPool::run_thread() {
  // On Linux a nice value belongs to the thread.
  if (options_.nice != 0) ::setpriority(PRIO_PROCESS, 0, ::getpriority(PRIO_PROCESS, 0) + options_.nice);
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !started_.empty(); });
    if (stopping_) return;
    Job job = std::move(started_.front());
    started_.pop_front();
    lock.unlock();
    job.work();
    loop_.post([this, job = std::move(job)] { finish(job); });
  }
}

}  // namespace kume
