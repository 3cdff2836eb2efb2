#include "server/backend_proxy.h"

#include <utility>

namespace kume::server {

void ReplyQueue::add_progress(std::string line) {
  constexpr size_t kMostUnread = 10'000;
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  batch_.progress.push_back(std::move(line));
  if (batch_.progress.size() > kMostUnread) batch_.progress.pop_front();
  changed_.notify_all();
}

void ReplyQueue::finish(api::Outcome outcome) {
  const std::lock_guard lock(mutex_);
  batch_.outcome = std::move(outcome);
  finished_ = true;
  changed_.notify_all();
}

ReplyQueue::Batch ReplyQueue::collect(Duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return !batch_.progress.empty() || batch_.outcome; });
  return std::exchange(batch_, {});
}

void ReplyQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void ReplyQueue::await_delivery(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return closed_ || !finished_; });
}

std::shared_ptr<const api::Status> BackendProxy::snapshot(const Scope& scope) {
  const TimePoint asked = Clock::now();
  const std::lock_guard lock(snapshot_mutex_);
  if (latest_began_ > asked) return latest_;
  const TimePoint began = Clock::now();
  std::optional<api::Status> fresh = backend_ != nullptr ? backend_->snapshot(scope) : std::nullopt;
  auto taken = fresh ? std::make_shared<const api::Status>(std::move(*fresh)) : nullptr;
  if (taken && !taken->whole) return taken;
  latest_ = std::move(taken);
  latest_began_ = latest_ ? began : Clock::now();  // after a timeout, the queued callers fail at once
  return latest_;
}

std::optional<std::string> BackendProxy::setup(const std::string& service, bool with_variables) {
  const std::lock_guard lock(snapshot_mutex_);
  return backend_ != nullptr ? backend_->setup(service, with_variables) : std::nullopt;
}

std::shared_ptr<ReplyQueue> BackendProxy::submit(api::Command command) {
  const std::lock_guard lock(submit_mutex_);
  if (backend_ == nullptr) return nullptr;
  auto queue = std::make_shared<ReplyQueue>();
  std::erase_if(queues_, [](const auto& each) { return each.expired(); });
  queues_.push_back(queue);
  backend_->submit(std::move(command),
                   {[queue](std::string line) { queue->add_progress(std::move(line)); },
                    [queue](api::Outcome outcome) { queue->finish(std::move(outcome)); }});
  return queue;
}

void BackendProxy::await_deliveries(Duration timeout) {
  const TimePoint deadline = Clock::now() + timeout;
  const std::lock_guard lock(submit_mutex_);
  for (const auto& each : queues_) {
    if (const auto queue = each.lock()) queue->await_delivery(deadline);
  }
}

void BackendProxy::close() {
  const std::scoped_lock lock(snapshot_mutex_, submit_mutex_);
  backend_ = nullptr;
}

}  // namespace kume::server
