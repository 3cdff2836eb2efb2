#include "os/file_lock.h"

#include <fcntl.h>

#include "os/process_tree.h"

namespace kume::os {

pid_t lock_holder_pid(const Fd& file) {
  struct flock lock{.l_type = F_WRLCK};
  return ::fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

bool try_lock(const Fd& file) {
  struct flock lock{.l_type = F_WRLCK};
  return ::fcntl(file.get(), F_SETLK, &lock) == 0;
}

Fd lock_holder(const Fd& file) {
  const pid_t pid = lock_holder_pid(file);
  Fd process = pid > 1 ? open_process(pid) : Fd();
  // The second look proves that the pid had not been reused.
  return process && lock_holder_pid(file) == pid ? std::move(process) : Fd();
}

}  // namespace kume::os
