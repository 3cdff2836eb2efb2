#pragma once

#include <cstdio>

#include "common/fd.h"
#include "common/result.h"

namespace kume::runtime {

// Goes on in a background process, while the one that was started waits to hear how start-up went.
class Detachment {
 public:
  // Returns in the background process alone; the other exits with the status it is told.
  static Result<Detachment> fork();

  // Until this, errors can go to `errors`, which is the caller's stderr.
  void finish(int status);
  std::FILE* errors() const { return errors_; }

 private:
  Fd parent_;
  std::FILE* errors_ = nullptr;
};

}  // namespace kume::runtime
