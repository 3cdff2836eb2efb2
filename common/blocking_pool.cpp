#include "common/blocking_pool.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <set>

#include "common/thread.h"

namespace kume {

constexpr Duration kStuckAfter = std::chrono::milliseconds(10);
constexpr size_t kMaxThreads = 1024;

struct BlockingPool::Shared {
  struct Entry {
    std::string key;
    std::weak_ptr<void> wanted;
    std::function<void()> work;
    std::function<void()> done;
    TimePoint begun;
  };

  std::list<Entry>::iterator next() {
    return std::ranges::find_if(queued, [this](const Entry& entry) { return !busy.contains(entry.key); });
  }

  // Runs jobs until none can begin.
  void work(std::unique_lock<std::mutex>& lock) {
    for (auto entry = next(); entry != queued.end() && !closed; entry = next()) {
      running.splice(running.end(), queued, entry);
      busy.insert(entry->key);
      last_begun = entry->begun = Clock::now();
      lock.unlock();
      if (!entry->wanted.expired()) entry->work();
      lock.lock();
      busy.erase(entry->key);
      const bool first = finished.empty();
      finished.splice(finished.end(), running, entry);
      if (first) ::eventfd_write(wake.get(), 1);
    }
  }

  // The last idle thread stays.
  void serve() {
    std::unique_lock lock(mutex);
    for (work(lock); !closed && !has_idle_thread; work(lock)) {
      has_idle_thread = true;
      added.wait(lock);
      has_idle_thread = false;
    }
    --threads;
  }

  Fd wake{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable added;
  std::list<Entry> queued;
  std::list<Entry> running;
  std::list<Entry> finished;
  std::set<std::string> busy;  // the keys of `running`
  TimePoint last_begun;
  size_t threads = 0;
  bool has_idle_thread = false;
  bool closed = false;
};

BlockingPool::BlockingPool(EventLoop& loop)
    : loop_(loop),
      shared_(std::make_shared<Shared>()),
      finished_watch_(loop, shared_->wake.get(), EPOLLIN, [this](uint32_t) { finish_jobs(); }),
      stuck_timer_(loop, [this] { add_threads_if_stuck(); }) {}

BlockingPool::~BlockingPool() {
  const std::lock_guard lock(shared_->mutex);
  shared_->closed = true;
  shared_->added.notify_all();
}

void BlockingPool::post(std::string key, std::function<void()> work, std::function<void()> done) {
  enqueue(std::move(key), shared_, std::move(work), std::move(done));
}

void BlockingPool::enqueue(std::string key, const Job& job, std::function<void()> work,
                           std::function<void()> done) {
  std::unique_lock lock(shared_->mutex);
  shared_->queued.push_back({std::move(key), job, std::move(work), std::move(done)});
  const bool has_thread = shared_->threads > 0;
  lock.unlock();
  has_thread ? shared_->added.notify_one() : add_threads_if_stuck();
  if (!stuck_timer_.armed()) stuck_timer_.after(kStuckAfter);
}

void BlockingPool::add_threads_if_stuck() {
  std::unique_lock lock(shared_->mutex);
  std::erase_if(shared_->queued, [](const Shared::Entry& entry) { return entry.wanted.expired(); });
  if (shared_->next() == shared_->queued.end()) return;
  stuck_timer_.after(kStuckAfter);
  const bool stuck =
      shared_->running.size() == shared_->threads && Clock::now() - shared_->last_begun >= kStuckAfter;
  // Their number doubles, so that a mount that hangs under many services is soon got past.
  const size_t wanted = std::clamp<size_t>(shared_->threads * (stuck ? 2 : 1), 1, kMaxThreads);
  while (shared_->threads < wanted) {
    auto thread = start_thread([shared = shared_] { shared->serve(); });
    if (!thread) break;
    thread->detach();
    ++shared_->threads;
  }
  if (shared_->threads == 0) shared_->work(lock);  // at the limit on tasks there is no other way
}

std::optional<std::string> BlockingPool::stuck_for(Duration time) const {
  const std::lock_guard lock(shared_->mutex);
  const auto& running = shared_->running;
  if (running.empty() || Clock::now() - running.front().begun < time) return std::nullopt;
  return running.front().key;
}

void BlockingPool::finish_jobs(std::chrono::microseconds patience) {
  pollfd wake{.fd = shared_->wake.get(), .events = POLLIN};
  const timespec timeout{.tv_nsec = std::chrono::nanoseconds(patience).count()};
  if (patience.count() > 0) ::ppoll(&wake, 1, &timeout, nullptr);
  eventfd_t count = 0;
  ::eventfd_read(wake.fd, &count);
  std::unique_lock lock(shared_->mutex);
  const auto finished = std::exchange(shared_->finished, {});
  if (shared_->queued.empty()) {
    stuck_timer_.cancel();
  } else if (!stuck_timer_.armed()) {
    stuck_timer_.after(kStuckAfter);
  }
  lock.unlock();
  for (const Shared::Entry& entry : finished) {
    if (!entry.wanted.expired()) entry.done();
  }
}

}  // namespace kume
