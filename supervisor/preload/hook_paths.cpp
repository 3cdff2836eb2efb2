// unlink and its relatives, which must not remove the supervisor's Unix socket or another worker's pid file.

#include <sys/resource.h>

#include <charconv>

#include "preload/borrowing.h"
#include "preload/next.h"
#include "preload/supervisor_link.h"

namespace kume::preload {
namespace {

// A worker that removes its pid file as it ends would remove that of its replacement. The processes of one
// worker have the same tag in RLIMIT_LOCKS, and those of one cluster the same upper half.
bool names_another_worker(int from, const char* path) {
  if (!holds_lent_socket || connection_table == nullptr || connection_table.load()->retired == 0)
    return false;
  const KeepErrno keep;
  char text[12];
  struct stat status;
  if (fstatat(from, path, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
      status.st_size > off_t{sizeof text})
    return false;
  const int file = openat(from, path, O_RDONLY | O_CLOEXEC);
  const ssize_t size = NEXT(read)(file, text, sizeof text);
  NEXT(close)(file);
  pid_t pid = 0;
  if (size > 0) std::from_chars(text, text + size, pid);
  rlimit ours, theirs;
  return pid > 1 && prlimit(pid, RLIMIT_LOCKS, nullptr, &theirs) == 0 &&
         getrlimit(RLIMIT_LOCKS, &ours) == 0 && theirs.rlim_cur != ours.rlim_cur &&
         uint64_t{theirs.rlim_cur} >> 32 == uint64_t{ours.rlim_cur} >> 32;
}

// Servers also remove their Unix socket's path before they bind, and again when they leave.
bool must_stay(int from, const char* path) {
  return is_offered_path(from, path) || names_another_worker(from, path);
}

}  // namespace

KUME_HOOK(int, unlink, const char* path) { return must_stay(AT_FDCWD, path) ? 0 : NEXT(unlink)(path); }

KUME_HOOK(int, remove, const char* path) { return must_stay(AT_FDCWD, path) ? 0 : NEXT(remove)(path); }

KUME_HOOK(int, unlinkat, int from, const char* path, int flags) {
  return must_stay(from, path) ? 0 : NEXT(unlinkat)(from, path, flags);
}

}  // namespace kume::preload
