#include "runtime/state/state_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "common/file.h"
#include "os/pid_table.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

// Whether this cluster's supervisor and keeper have both died, and some of its workers have not.
bool has_left_workers(const std::string& config) {
  const auto runtime_dir = os::find_runtime_dir(config);
  if (!runtime_dir || runtime_dir->owner != ::geteuid()) return false;
  // A process that is dying closes its files one by one, so it may let go of the lock while it still seems to
  // run.
  os::Presence presence = os::presence(*runtime_dir);
  for (const TimePoint deadline = Clock::now() + 1s;
       presence != os::Presence::abandoned && presence != os::Presence::none && Clock::now() < deadline;
       presence = os::presence(*runtime_dir))
    std::this_thread::sleep_for(5ms);
  if (presence != os::Presence::abandoned) return false;
  auto pid_table = os::PidTable::open(runtime_dir->pid_table());
  return pid_table && std::ranges::any_of(pid_table->entries(), [&](const os::PidTable::Entry* entry) {
           return static_cast<bool>(pid_table->find_process(*entry));
         });
}

// False if another process holds the lock. A filesystem without locks stops no start.
bool take_lock(const Fd& file) {
  // A cluster that has just ended may take a moment to close its files.
  for (const TimePoint deadline = Clock::now() + 1s; Clock::now() < deadline;) {
    if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    std::this_thread::sleep_for(5ms);
  }
  return false;
}

}  // namespace

Result<Fd> lock_state_dir(const std::string& state_dir, const os::RuntimeDir& runtime_dir) {
  const std::string path = state_dir + "/.lock";
  Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return errno_error("cannot open {}", path);
  if (!S_ISREG(status.st_mode)) return error("{} is not a regular file; remove it", path);
  const bool locked = take_lock(file);

  // The file names its last holder, after its own inode number, which tells it from a copy.
  const std::string prefix = fmt::format("{} ", status.st_ino);
  const auto text = read_file(fmt::format("/proc/self/fd/{}", file.get()));
  const std::string holder = text && text->starts_with(prefix) ? text->substr(prefix.size()) : "";
  if (!locked && holder.empty()) return error("another cluster is using the state directory {}", state_dir);
  if (!locked || (!holder.empty() && holder != runtime_dir.config && has_left_workers(holder))) {
    return error(
        "the cluster of {0} is using the state directory {1}; see it with `-c {0} status`, end it with "
        "`-c {0} shutdown`, or set another `state_dir`",
        holder, state_dir);
  }
  // A hard link may be to a file that is not ours to overwrite. A full disk costs only the name.
  if (status.st_nlink == 1 && ::ftruncate(file.get(), 0) == 0)
    std::ignore = write_all(file.get(), prefix + runtime_dir.config);
  return file;
}

}  // namespace kume::runtime
