#include "core/hangs.h"

#include <algorithm>

#include "core/evidence.h"

namespace kume::core {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kFewestRequests = 4;
constexpr Duration kLeastPatience = 5s;
// A worker's first requests may have waited in the listener's queue until their clients left.
constexpr Duration kCatchingUp = 1s;
// An answer that took this long may have been to a long poll.
constexpr Duration kSlowAnswer = 2s;
// The verdict must come before the rollout's own limit on a comparison.
constexpr Duration kLongestComparison = 25s;

// 10 s by default, and more for a service that is slow to start or has given slow answers.
Duration patience_for(Duration start_timeout, Duration slowest) {
  return std::max({kLeastPatience, start_timeout / 6, std::min(2 * slowest, start_timeout)});
}

Tally tally_of(int64_t answers, int64_t unanswered) {
  const auto failed = static_cast<uint64_t>(std::max<int64_t>(unanswered, 0));
  return {static_cast<uint64_t>(answers) + failed, failed};
}

}  // namespace

void Hangs::add_answers(bool fresh, uint64_t answers) {
  (fresh ? fresh_batch_ : old_batch_).answers += static_cast<int64_t>(answers);
  has_answered_ = has_answered_ || fresh;
}

void Hangs::add(WorkerId worker, bool fresh, const event::Unanswered& event) {
  workers_[worker] = {fresh, event.waiting};
  queued_ = event.queued;
  if (!fresh || event.earlier) slowest_ = std::max(slowest_, event.slowest);
  if (!fresh) old_unanswered_ += event.added;
  if (!fresh) most_old_waiting_ = std::max(most_old_waiting_, waiting(false));
  if (!event.earlier) (fresh ? fresh_batch_ : old_batch_) += {0, event.added};
}

void Hangs::forget_workers(const std::function<bool(WorkerId)>& has_ended) {
  bool lost_fresh = false;
  std::erase_if(workers_, [&](const auto& each) {
    if (!has_ended(each.first)) return false;
    lost_fresh = lost_fresh || each.second.fresh;
    return true;
  });
  if (!lost_fresh) return;
  fresh_ = fresh_batch_ = {};
  left_over_ = 0;
}

void Hangs::update(uint64_t old_answers, bool on_trial, Duration start_timeout, TimePoint now) {
  // Requests that the old release is just about to answer are not held against it.
  const int64_t in_progress = std::max<int64_t>(waiting(false) - least_old_waiting_, 0);
  if (!in_doubt_since_) record_ = tally_of(static_cast<int64_t>(old_answers), old_unanswered_ - in_progress);
  patience_ = patience_for(start_timeout, slowest_);
  // Once the old workers accept no more, the connections in the queue wait for the new ones.
  if (!on_trial) fresh_batch_.unanswered += queued_ - std::exchange(counted_queue_, queued_);
  if (!had_waiting_ && now - last_unanswered_ > patience_ / 2) restart_stretch();
  const bool has_waiting = waiting(true) + counted_queue_ > 0;
  if (std::exchange(had_waiting_, has_waiting) || fresh_batch_.unanswered > 0) last_unanswered_ = now;

  const Requests latest = std::exchange(fresh_batch_, {});
  fresh_ += latest;
  old_ += std::exchange(old_batch_, {});
  least_old_waiting_ = std::min(least_old_waiting_, waiting(false));
  // Answers do not speak for it once a later request has been left waiting.
  was_silent_ = fresh_.answers == 0 || latest.unanswered > 0 || (was_silent_ && latest.answers == 0);
  if (fresh_.answers > 0 && !fresh_.are_mostly_unanswered()) {
    restart_stretch();
    left_over_ = waiting(true) + counted_queue_;
    return;
  }
  if (unanswered() <= 0) restart_stretch();
  in_doubt_since_ = is_in_doubt(on_trial) ? std::optional(in_doubt_since_.value_or(now)) : std::nullopt;
}

std::optional<TimePoint> Hangs::fails_at() const {
  return in_doubt_since_ ? std::optional(*in_doubt_since_ + patience_) : std::nullopt;
}

ending::Unanswered Hangs::failure() const {
  return {tally_of(fresh_.answers, unanswered()), record_, patience_};
}

void Hangs::start_afresh() {
  restart_stretch();
  fresh_batch_ = old_batch_ = {};
}

Hangs::Verdict Hangs::compare(Duration elapsed) {
  fresh_ += std::exchange(fresh_batch_, {});
  old_ += std::exchange(old_batch_, {});
  if (elapsed < kCatchingUp) old_.unanswered = std::min(old_.unanswered, waiting(false));
  if (elapsed < kShortestComparison) return Verdict::undecided;
  if (fresh_.answers > 0 && !fresh_.are_mostly_unanswered()) return Verdict::innocent;
  // A worker that holds long polls may be passed over for new requests, but then it has answered others
  // before.
  const bool still_fails = was_silent_ || fresh_.unanswered > 0 || counted_queue_ > 0;
  if (still_fails && old_.answers >= kFewestRequests && is_old_prompt()) return Verdict::guilty;
  if (elapsed < kSilentComparison) return Verdict::undecided;
  if (!was_silent_ || fresh_.answers > 0) return Verdict::innocent;
  // Too few requests may have come to compare by, because every client is waiting. Slow answers get some more
  // time to arrive.
  if (elapsed < std::min(5 * patience_ / 2, kLongestComparison)) return Verdict::undecided;
  return is_old_prompt() ? Verdict::guilty : Verdict::innocent;
}

int64_t Hangs::waiting(bool fresh) const {
  int64_t sum = 0;
  for (const auto& [id, worker] : workers_) sum += worker.fresh == fresh ? worker.waiting : 0;
  return sum;
}

// Not so in an outage that holds up both releases, nor while nearly all requests are long polls.
bool Hangs::is_old_prompt() const { return old_.answers >= 2 * std::max(waiting(false), old_.unanswered); }

bool Hangs::is_in_doubt(bool on_trial) const {
  const int64_t count = unanswered();
  // The old release's long polls move to the new one. Requests that it answered quickly were none.
  const int64_t long_polls =
      slowest_ < kSlowAnswer ? std::min(most_old_waiting_, old_unanswered_) : most_old_waiting_;
  // On a quiet service, every client may be waiting for the release's first answer.
  const bool old_answered_all = long_polls <= 0 && record_.errors == 0 && record_.answers >= kEnoughAnswers;
  if (!on_trial && !has_answered_ && old_answered_all) return count > 0;
  if (record_.answers == record_.errors || !is_worse(tally_of(fresh_.answers, count), record_, kLikely))
    return false;
  if (!on_trial) return count >= kFewestRequests && count > 2 * long_polls;
  // A worker that is stuck on its first request may be given no second one.
  return is_old_prompt() && (count >= kFewestRequests || (!has_answered_ && count > least_old_waiting_));
}

void Hangs::restart_stretch() {
  fresh_ = old_ = {};
  left_over_ = 0;
  least_old_waiting_ = waiting(false);
  in_doubt_since_.reset();
}

}  // namespace kume::core
