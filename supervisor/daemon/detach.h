#pragma once

#include <optional>

#include "common/fd.h"
#include "common/result.h"

namespace kume::daemon {

// Goes on in a background process, while the one that was started waits to hear how start-up went.
class Detachment {
 public:
  // Returns in the background process alone; the other exits with the status it is told.
  static Result<Detachment> fork();

  // Until this, errors can go to `error_fd`, which is the caller's stderr.
  void finish(int status);
  int error_fd() const { return errors_.get(); }

 private:
  Fd parent_;
  Fd errors_;
};

}  // namespace kume::daemon
