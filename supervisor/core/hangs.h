#pragma once

#include <functional>

#include "core/event.h"

namespace kume::core {

// Finds a new release that leaves its requests unanswered where the old one answered them.
//
// A request that waits proves nothing: it may be a long poll, or the first after a cold start. So the release
// must leave over two thirds of its requests unanswered, for longer than the old one ever took.
class Hangs {
 public:
  enum class Verdict { undecided, guilty, innocent };

  void add_answers(bool fresh, uint64_t answers);
  void add(WorkerId worker, bool fresh, const event::Unanswered& event);
  // What a worker left unanswered by dying is judged as a crash.
  void forget_workers(const std::function<bool(WorkerId)>& has_ended);
  // Call it after each batch of events. `old_answers` are all that the old release has given. While the new
  // one is `on_trial`, the old one serves beside it.
  void update(uint64_t old_answers, bool on_trial, Duration start_timeout, TimePoint now);

  // When the release will have failed, if it goes on as it does. Unset while it is not in doubt.
  std::optional<TimePoint> fails_at() const;
  ending::Unanswered failure() const;

  // Forgets the requests so far, but not the old release's record.
  void start_afresh();
  // In place of `update`, while the previous release is tried again on probation. It has been ready for
  // `elapsed`.
  Verdict compare(Duration elapsed);

 private:
  // What became of one release's requests over some time.
  struct Requests {
    int64_t answers = 0;
    int64_t unanswered = 0;  // negative if earlier ones were answered in that time

    void operator+=(Requests other) { *this = {answers + other.answers, unanswered + other.unanswered}; }
    bool are_mostly_unanswered() const { return unanswered > 2 * answers; }
  };
  struct Worker {
    bool fresh = false;
    int64_t waiting = 0;
  };

  int64_t waiting(bool fresh) const;
  int64_t unanswered() const { return fresh_.unanswered + left_over_; }
  bool is_old_prompt() const;
  bool is_in_doubt(bool on_trial) const;
  void restart_stretch();

  std::map<WorkerId, Worker> workers_;
  int64_t queued_ = 0;
  int64_t counted_queue_ = 0;  // the part of `queued_` that has been charged to the new release
  bool has_answered_ = false;

  // The old release's record.
  Tally record_;                // its errors are the requests that it left unanswered
  int64_t old_unanswered_ = 0;  // in all
  int64_t most_old_waiting_ = 0;
  Duration slowest_{};

  Requests fresh_batch_;
  Requests old_batch_;
  // In the stretch of time since the new release last answered a third of its requests.
  Requests fresh_;
  Requests old_;
  int64_t left_over_ = 0;    // the new release's requests that were waiting when this stretch of time began
  bool was_silent_ = false;  // it had given no answer in the stretch at the last `update`
  int64_t least_old_waiting_ = 0;
  bool had_waiting_ = false;
  TimePoint last_unanswered_;  // a stretch also ends soon after the last of them has gone
  Duration patience_{};
  std::optional<TimePoint> in_doubt_since_;
};

}  // namespace kume::core
