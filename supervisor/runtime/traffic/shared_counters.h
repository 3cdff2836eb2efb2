#pragma once

#include <memory>

#include "common/answer_counters.h"
#include "common/fd.h"
#include "common/result.h"

namespace kume::runtime {

// The counters that a worker has made and sent by itself, mapped into the supervisor.
class SharedCounters {
 public:
  // It keeps a copy of `fd`. It refuses any file whose reading could block or fault.
  static Result<SharedCounters> map(int fd);

  int fd() const { return file_.get(); }
  AnswerCounters* get() const { return counters_.get(); }

 private:
  struct Unmap {
    void operator()(AnswerCounters* counters) const;
  };

  Fd file_;
  std::unique_ptr<AnswerCounters, Unmap> counters_;
};

}  // namespace kume::runtime
