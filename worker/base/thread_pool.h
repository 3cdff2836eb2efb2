#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "common/event_loop.h"

namespace kume {

// Runs slow work beside an event loop, on a fixed number of threads. Only the loop's thread may call it.
//
// The threads start when needed and end once the pool is idle: while a process has more than one, the kernel
// counts references to a descriptor in every system call, which slows the loop.
class ThreadPool {
 public:
  struct Options {
    size_t threads = 1;
    size_t queue = 0;  // jobs that may wait while every thread is taken
    int nice = 0;      // added to the threads' nice value
    std::function<void(size_t waiting)> on_queue_change;
  };
  struct Job {
    std::function<void()> work;          // on a thread of the pool
    std::function<void(bool ran)> done;  // on the loop; false if the job was refused or dropped
    std::function<bool()> abandoned;     // if given, and true while the job waits, the job is dropped
  };

  ThreadPool(EventLoop& loop, Options options);
  // Waits for the jobs that are running. The loop must not run afterwards.
  ~ThreadPool() { end_threads(); }

  // If the queue is full, `done(false)` is called before it returns.
  void submit(Job job);
  bool idle() const { return running_ == 0; }

 private:
  void start(Job job);
  void finish(const Job& job);
  void drop_abandoned();
  void run_thread();
  void end_threads();

  EventLoop& loop_;
  Options options_;
  std::list<Job> waiting_;
  size_t running_ = 0;
  std::vector<std::thread> threads_;
  Timer idle_timer_;

  std::mutex mutex_;  // guards the two below
  std::list<Job> started_;
  bool stopping_ = false;
  std::condition_variable wake_;
};

}  // namespace kume
