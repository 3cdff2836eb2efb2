#include "store/store.h"

#include "base/say.h"

namespace kume::store {
namespace {

constexpr size_t kLargestBatch = 512;  // so that one worker holds the store only briefly

bool can_merge(const Operation& first, const Operation& second) {
  return first.kind == Operation::Kind::kAdd && second.kind == first.kind && first.key == second.key;
}

}  // namespace

Store::Store(EventLoop& loop, std::unique_ptr<Backend> backend, Duration timeout)
    : backend_(std::move(backend)),
      timeout_(timeout),
      send_timer_(loop, [this] { send_waiting(); }),
      deadline_timer_(loop, [this] { expire(); }),
      thread_(loop, {}) {}

void Store::open(Done done) {
  sent_.push_back({std::move(done), Clock::now() + timeout_});
  deadline_timer_.at(sent_.back().deadline);
  send({});
}

void Store::submit(Operation operation, Done done) {
  const TimePoint deadline = Clock::now() + timeout_;
  waiting_.emplace_back(std::move(operation), Caller{std::move(done), deadline});
  if (!deadline_timer_.armed()) deadline_timer_.at(deadline);
  // Timers run after the loop's other events, whose operations thus join this one.
  if (!send_timer_.armed() && idle()) send_timer_.at(TimePoint{});
}

void Store::send_waiting() {
  if (waiting_.empty() || !idle()) return;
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
  for (Caller& caller : sent_) caller.added_after += batch[caller.operation].number;
  send(std::move(batch));
}

void Store::send(std::vector<Operation> batch) {
  auto outcomes = std::make_shared<Result<std::vector<Outcome>>>(Error{"the store's thread did not start"});
  auto work = [this, outcomes, batch = std::move(batch), deadline = sent_.back().deadline] {
    *outcomes = backend_->run(batch, deadline);
  };
  thread_.submit({std::move(work), [this, outcomes](bool /*ran*/) { finish(*outcomes); }});
}

void Store::finish(const Result<std::vector<Outcome>>& outcomes) {
  if (!outcomes) {
    note(outcomes.error());
  } else if (!std::exchange(last_failure_, {}).empty()) {
    say("the store works again");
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

void Store::expire() {
  const TimePoint now = Clock::now();
  std::vector<Done> late;
  TimePoint next = TimePoint::max();
  for (Caller& caller : sent_) {
    if (caller.done && caller.deadline <= now) late.push_back(std::exchange(caller.done, nullptr));
    if (caller.done) next = std::min(next, caller.deadline);
  }
  for (; !waiting_.empty() && waiting_.front().second.deadline <= now; waiting_.pop_front()) {
    late.push_back(std::move(waiting_.front().second.done));
  }
  if (!waiting_.empty()) next = std::min(next, waiting_.front().second.deadline);
  if (next != TimePoint::max()) deadline_timer_.at(next);

  const Error failure{"the store did not answer in time"};
  if (!late.empty() && last_failure_.empty()) note(failure);
  for (const Done& done : late) done(failure);
}

// An outage is logged once, not once for each request.
void Store::note(const Error& failure) {
  if (std::exchange(last_failure_, failure.message) != failure.message) say("{}", failure.message);
}

}  // namespace kume::store
