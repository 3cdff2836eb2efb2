#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"

namespace kume::daemon {

// The supervisor's side of one service's table of live workers. It writes the file and never reads it.
class PeerTable {
 public:
  // Keeps an existing file, which adopted workers have mapped.
  static Result<PeerTable> open(const std::string& path);

  // A zeroed entry for a new worker that runs as `user`.
  Result<int> reserve(uid_t user);
  // An adopted worker's entry.
  void claim(int index);
  void set_pid(int index, pid_t pid) const;
  void clear(int index) const;
  void release(int index) { taken_[index] = false; }

 private:
  Fd file_;
  uid_t owner_ = 0;
  std::vector<bool> taken_;
};

}  // namespace kume::daemon
