#include "store/store.h"

#include <algorithm>

#include "base/log.h"

namespace kume::store {
namespace {

constexpr size_t kLargestBatch = 512;  // so that one worker holds the store only briefly
constexpr Duration kBlockedLoop = std::chrono::milliseconds(50);

bool can_merge(const Operation& first, const Operation& second) {
  return first.kind == Operation::Kind::kAdd && second.kind == first.kind && first.key == second.key;
}

// Reaches every statement and command of the back ends, as a Redis user may be denied any one of them. Redis
// does not roll a failed script back, so it begins by clearing what an earlier trial left.
std::vector<Operation> trial_batch() {
  constexpr Lifetime kLifetime = std::chrono::minutes(1);
  const std::string owner = " trial";  // no member's name begins with a space
  const Operation add{
      .kind = Operation::Kind::kAdd, .key = "trial:counter", .number = 1, .lifetime = kLifetime};
  const Operation insert{Operation::Kind::kInsert, "trial:entry", "", owner, 1, kLifetime};
  const Operation get{Operation::Kind::kGet, insert.key};
  const Operation remove_counter{Operation::Kind::kRemove, add.key};
  const Operation remove_entry{.kind = Operation::Kind::kRemove, .key = insert.key, .owner = owner};
  const Operation list{.kind = Operation::Kind::kList, .owner = owner};
  return {remove_counter, remove_entry, add, insert, get, remove_counter, remove_entry, list};
}

}  // namespace

Store::Store(EventLoop& loop, std::unique_ptr<Backend> backend, Duration timeout)
    : loop_(loop),
      backend_(std::move(backend)),
      timeout_(timeout),
      send_timer_(loop,
                  [this] {
                    discount_blocked_loop();
                    send([this] { return run_batch(); });
                  }),
      deadline_timer_(loop, [this] { expire(); }),
      thread_(loop, {}) {}

void Store::open(Done done) {
  sent_.push_back({std::move(done), Clock::now() + timeout_});
  deadline_timer_.at(sent_.back().deadline);
  send([this] { return backend_->run(trial_batch(), TimePoint::max()); });
}

void Store::submit(Operation operation, Done done) {
  const TimePoint deadline = Clock::now() + timeout_;
  if (!deadline_timer_.armed()) deadline_timer_.at(deadline);
  // Timers run after the loop's other events, whose operations thus join this one.
  if (!send_timer_.armed() && idle()) send_timer_.at(TimePoint{});
  const std::lock_guard lock(mutex_);
  waiting_.emplace_back(std::move(operation), Caller{std::move(done), deadline});
}

void Store::send(std::function<Outcomes()> run) {
  auto outcomes = std::make_shared<Outcomes>(Error{"the store's thread did not start"});
  thread_.submit({[outcomes, run = std::move(run)] { *outcomes = run(); },
                  [this, outcomes](bool ran) {
                    if (!ran) take_batch();
                    finish(*outcomes);
                  }});
}

// On the store's thread.
Store::Outcomes Store::run_batch() {
  std::unique_lock lock(mutex_);
  const bool writes =
      std::any_of(waiting_.begin(), waiting_.end(), [](const auto& one) { return one.first.writes(); });
  lock.unlock();
  if (writes) backend_->lock_for_writing();
  const Batch batch = take_batch();
  return backend_->run(batch.operations, batch.deadline);
}

Store::Batch Store::take_batch() {
  const std::lock_guard lock(mutex_);
  std::vector<Operation> batch;
  for (; !waiting_.empty() && batch.size() < kLargestBatch; waiting_.pop_front()) {
    auto& [operation, caller] = waiting_.front();
    if (!batch.empty() && can_merge(batch.back(), operation)) {
      batch.back().number += operation.number;
    } else {
      batch.push_back(std::move(operation));
    }
    caller.operation = batch.size() - 1;
    caller.added_after = -batch.back().number;
    sent_.push_back(std::move(caller));
  }
  if (batch.empty()) return {};  // all timed out meanwhile
  for (Caller& caller : sent_) caller.added_after += batch[caller.operation].number;
  return {std::move(batch), sent_.back().deadline};
}

// The thread is idle, so no lock is needed.
void Store::finish(const Outcomes& outcomes) {
  if (!outcomes) {
    log_failure(outcomes.error());
  } else if (!std::exchange(last_failure_, {}).empty()) {
    log_message("the store works again");
  }
  if (!waiting_.empty()) send_timer_.at(TimePoint{});
  for (const Caller& caller : std::exchange(sent_, {})) {
    if (!caller.done) continue;
    if (!outcomes) {
      caller.done(outcomes.error());
      continue;
    }
    Outcome outcome = outcomes->empty() ? Outcome{} : (*outcomes)[caller.operation];
    outcome.count -= caller.added_after;
    caller.done(std::move(outcome));
  }
}

// Extends the deadlines by the time that a handler has blocked the loop, which is not the store's fault.
void Store::discount_blocked_loop() {
  const TimePoint now = Clock::now();
  const Duration blocked = now - loop_.woke_at();
  if (blocked < kBlockedLoop) return;
  const auto extend = [&](Caller& caller) {
    caller.deadline = std::min(caller.deadline + blocked, now + timeout_);
  };
  const std::lock_guard lock(mutex_);
  for (Caller& caller : sent_) extend(caller);
  for (auto& [operation, caller] : waiting_) extend(caller);
}

void Store::expire() {
  discount_blocked_loop();
  const TimePoint now = Clock::now();
  std::vector<Done> late;
  TimePoint next = TimePoint::max();
  std::unique_lock lock(mutex_);
  for (Caller& caller : sent_) {
    if (caller.done && caller.deadline <= now) late.push_back(std::exchange(caller.done, nullptr));
    if (caller.done) next = std::min(next, caller.deadline);
  }
  for (; !waiting_.empty() && waiting_.front().second.deadline <= now; waiting_.pop_front()) {
    late.push_back(std::move(waiting_.front().second.done));
  }
  if (!waiting_.empty()) next = std::min(next, waiting_.front().second.deadline);
  lock.unlock();
  if (next != TimePoint::max()) deadline_timer_.at(next);

  const StoreError failure(error("the store did not answer in time"));
  if (!late.empty() && last_failure_.empty()) log_failure(failure);
  for (const Done& done : late) done(failure);
}

// An outage is logged once, not once for each request.
void Store::log_failure(const StoreError& failure) {
  if (std::exchange(last_failure_, failure.message) != failure.message) log_message("{}", failure.message);
}

}  // namespace kume::store
