#pragma once

#include "common/answer_counters.h"
#include "common/notifier.h"
#include "common/result.h"

namespace kume::http {

// Counts the worker's answers where the supervisor can read them.
class AnswerMeter {
 public:
  explicit AnswerMeter(Notifier& notifier) : notifier_(notifier) {}
  AnswerMeter(const AnswerMeter&) = delete;
  AnswerMeter& operator=(const AnswerMeter&) = delete;
  ~AnswerMeter();

  // Makes the counters and sends them to the supervisor. Until then nothing is counted.
  Result<> share();
  void count(int status, TimePoint asked_at);

 private:
  Notifier& notifier_;
  AnswerCounters* counters_ = nullptr;
};

}  // namespace kume::http
