#include "http/answer_meter.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace kume::http {

AnswerMeter::~AnswerMeter() {
  if (counters_ != nullptr) ::munmap(counters_, sizeof(AnswerCounters));
}

Result<> AnswerMeter::share() {
  const Fd file(::memfd_create("kume-answers", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ::ftruncate(file.get(), sizeof(AnswerCounters)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    return errno_error("cannot create the counters of answers");
  void* memory = ::mmap(nullptr, sizeof(AnswerCounters), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return errno_error("cannot map the counters of answers");
  counters_ = static_cast<AnswerCounters*>(memory);
  notifier_.try_send(kCountersMessage, file.get());
  return {};
}

void AnswerMeter::count(int status, TimePoint asked_at) {
  if (counters_ != nullptr &&
      counters_->count(status, (Clock::now() - asked_at) / std::chrono::microseconds(1)))
    notifier_.try_send(kErrorMessage);
}

}  // namespace kume::http
