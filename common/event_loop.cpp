#include "common/event_loop.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <system_error>

namespace kume {
namespace {

void control(int epoll, int operation, int fd, uint32_t events, void* data) {
  epoll_event event{.events = events, .data = {.ptr = data}};
  if (::epoll_ctl(epoll, operation, fd, &event) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot watch a descriptor");
  }
}

}  // namespace

EventLoop::EventLoop()
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)), wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!epoll_ || !wake_)
    throw std::system_error(errno, std::generic_category(), "cannot create an event loop");
  control(epoll_.get(), EPOLL_CTL_ADD, wake_.get(), EPOLLIN, nullptr);
}

EventLoop::~EventLoop() = default;

void EventLoop::run_once() {
  int timeout_ms = -1;
  if (!timers_.empty()) {
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(timers_.begin()->first - Clock::now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(wait.count(), 0, 3'600'000));
  }
  epoll_event events[128];
  const int count = ::epoll_wait(epoll_.get(), events, std::size(events), timeout_ms);
  woke_at_ = Clock::now();
  if (observer_) observer_(true);
  for (int i = 0, front = 0; i < count; ++i) {
    const auto* subscription = static_cast<Subscription*>(events[i].data.ptr);
    if (subscription != nullptr && subscription->first) std::swap(events[i], events[front++]);
  }
  for (int i = 0; i < count; ++i) {
    auto* subscription = static_cast<Subscription*>(events[i].data.ptr);
    if (subscription == nullptr) {
      run_posted();
    } else if (!subscription->cancelled) {
      subscription->handler(events[i].events);
    }
  }
  run_timers();
  while (!cancelled_.empty()) std::exchange(cancelled_, {}).clear();  // a handler may own other watches
  if (observer_) observer_(false);
}

void EventLoop::post(std::function<void()> task) {
  const std::lock_guard lock(posted_mutex_);
  posted_.push_back(std::move(task));
  if (posted_.size() == 1) ::eventfd_write(wake_.get(), 1);
}

void EventLoop::run_posted() {
  eventfd_t count = 0;
  ::eventfd_read(wake_.get(), &count);
  std::vector<std::function<void()>> tasks;
  {
    const std::lock_guard lock(posted_mutex_);
    tasks.swap(posted_);
  }
  for (const auto& task : tasks) task();
}

void EventLoop::run_timers() {
  if (timers_.empty()) return;
  const TimePoint now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    Timer* timer = timers_.begin()->second;
    timer->cancel();
    const auto handler = timer->handler_;  // a copy, as it may destroy its timer
    handler();
  }
}

Watch::Watch(EventLoop& loop, int fd, uint32_t events, EventLoop::Handler handler)
    : loop_(loop), fd_(fd), events_(events), subscription_(std::make_unique<EventLoop::Subscription>()) {
  subscription_->handler = std::move(handler);
  control(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_, events, subscription_.get());
}

Watch::~Watch() {
  ::epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  subscription_->cancelled = true;
  loop_.cancelled_.push_back(std::move(subscription_));
}

void Watch::change(uint32_t events) {
  if (std::exchange(events_, events) == events) return;
  control(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_, events, subscription_.get());
}

void Watch::requeue() {
  control(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, 0, nullptr);
  control(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_, events_, subscription_.get());
}

void Timer::at(TimePoint when) {
  cancel();
  entry_ = loop_.timers_.emplace(when, this);
}

void Timer::cancel() {
  if (entry_) loop_.timers_.erase(*entry_);
  entry_.reset();
}

}  // namespace kume
