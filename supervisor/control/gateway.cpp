#include "control/gateway.h"

#include <utility>

namespace kume::control {

void Mailbox::add_progress(std::string line) {
  constexpr size_t kMostUnread = 10'000;
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  mail_.progress.push_back(std::move(line));
  if (mail_.progress.size() > kMostUnread) mail_.progress.pop_front();
  changed_.notify_all();
}

void Mailbox::finish(Outcome outcome) {
  const std::lock_guard lock(mutex_);
  mail_.outcome = std::move(outcome);
  finished_ = true;
  changed_.notify_all();
}

Mailbox::Mail Mailbox::collect(Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return !mail_.progress.empty() || mail_.outcome; });
  return std::exchange(mail_, {});
}

void Mailbox::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void Mailbox::await_delivery(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return closed_ || !finished_; });
}

std::shared_ptr<const Snapshot> Gateway::snapshot(const Scope& scope) {
  const TimePoint asked = Clock::now();
  const std::lock_guard lock(snapshot_mutex_);
  if (latest_began_ > asked) return latest_;
  const TimePoint began = Clock::now();
  std::optional<Snapshot> fresh = backend_ != nullptr ? backend_->snapshot(scope) : std::nullopt;
  auto taken = fresh ? std::make_shared<const Snapshot>(std::move(*fresh)) : nullptr;
  if (taken && !taken->whole) return taken;
  latest_ = std::move(taken);
  latest_began_ = latest_ ? began : Clock::now();  // those who waited in vain need not wait again
  return latest_;
}

std::shared_ptr<Mailbox> Gateway::submit(Command command) {
  const std::lock_guard lock(submit_mutex_);
  if (backend_ == nullptr) return nullptr;
  auto mailbox = std::make_shared<Mailbox>();
  std::erase_if(mailboxes_, [](const auto& each) { return each.expired(); });
  mailboxes_.push_back(mailbox);
  backend_->submit(std::move(command),
                   {[mailbox](std::string line) { mailbox->add_progress(std::move(line)); },
                    [mailbox](Outcome outcome) { mailbox->finish(std::move(outcome)); }});
  return mailbox;
}

void Gateway::await_deliveries(Duration patience) {
  const TimePoint deadline = Clock::now() + patience;
  const std::lock_guard lock(submit_mutex_);
  for (const auto& each : mailboxes_) {
    if (const auto mailbox = each.lock()) mailbox->await_delivery(deadline);
  }
}

void Gateway::close() {
  const std::scoped_lock lock(snapshot_mutex_, submit_mutex_);
  backend_ = nullptr;
}

}  // namespace kume::control
