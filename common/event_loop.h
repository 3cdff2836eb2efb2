#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "common/clock.h"
#include "common/fd.h"

namespace kume {

class Watch;
class Timer;

// One thread's epoll loop. It must outlive its watches and timers. A callback may destroy any watch or
// timer, its own included.
class EventLoop {
 public:
  EventLoop();  // throws std::system_error if the kernel refuses
  ~EventLoop();

  // Waits for events or the next timer, and runs their callbacks.
  void run_once();
  // Runs `task` on the loop's thread. The only call that other threads may make.
  void post(std::function<void()> task);

  // When epoll_wait last returned. Callbacks that need no exact time can use it instead of reading the clock.
  TimePoint woke_at() const { return woke_at_; }
  // Calls `observer` with true when the loop wakes, and with false once it has run every callback.
  void observe(std::function<void(bool busy)> observer) { observer_ = std::move(observer); }

 private:
  friend class Watch;
  friend class Timer;
  using Handler = std::function<void(uint32_t events)>;
  struct Subscription {
    Handler handler;
    bool cancelled = false;
    bool first = false;
  };

  void run_posted();
  void run_timers();

  Fd epoll_;
  Fd wake_;
  std::vector<std::unique_ptr<Subscription>> cancelled_;  // the current batch may still point at them
  std::multimap<TimePoint, Timer*> timers_;
  std::mutex posted_mutex_;
  std::vector<std::function<void()>> posted_;
  TimePoint woke_at_ = Clock::now();
  std::function<void(bool)> observer_;
};

// Calls `handler` while `fd` has any of `events`. Destroy it before closing the fd: epoll keeps reporting
// a closed fd that another process still holds.
class Watch {
 public:
  Watch(EventLoop& loop, int fd, uint32_t events, EventLoop::Handler handler);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void change(uint32_t events);
  // From now on its handler runs before the others of a batch.
  void put_first() { subscription_->first = true; }
  // Re-adds the fd, which moves this process to the end of the file's EPOLLEXCLUSIVE wait queue.
  void requeue();

 private:
  EventLoop& loop_;
  int fd_;
  uint32_t events_;
  std::unique_ptr<EventLoop::Subscription> subscription_;
};

// Calls `handler` once each time it is set.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> handler) : loop_(loop), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void at(TimePoint when);
  void after(Duration delay) { at(Clock::now() + delay); }
  void cancel();
  bool armed() const { return entry_.has_value(); }

 private:
  friend class EventLoop;
  EventLoop& loop_;
  std::function<void()> handler_;
  std::optional<std::multimap<TimePoint, Timer*>::iterator> entry_;
};

}  // namespace kume
