#include "monitor/start_up.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>

#include "common/file.h"
#include "common/log.h"
#include "os/account.h"
#include "os/file_lock.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::monitor {

Result<Fd> replace_previous_monitor(const std::string& runtime_dir, const Fd& signals) {
  const std::string path = runtime_dir + api::kMonitorLock;
  Fd lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return errno_error("cannot open {}", path);
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(4); !os::try_lock(lock);) {
    if (const Fd holder = os::lock_holder(lock))
      os::signal_process(holder, Clock::now() < deadline ? api::kReplacedSignal : SIGKILL);
    if (os::wait_for(signals.get(), POLLIN, 5)) return Fd();
  }
  return lock;
}

Result<> enter_data_dir(const std::string& state_dir, const api::MonitorSettings& settings) {
  const std::string path = state_dir + "/monitor";
  KUME_TRY(make_directories(path, 0700));
  const Fd outer(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!outer || ::fstat(outer.get(), &status) != 0) return errno_error("cannot open {}", path);
  if (status.st_uid != ::geteuid() || ::fchmod(outer.get(), 0700) != 0)
    return error("{} is another user's", path);
  ::mkdirat(outer.get(), "data", 0700);
  const Fd inner(::openat(outer.get(), "data", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!inner || ::fchdir(inner.get()) != 0) return errno_error("cannot enter {}/data", path);
  if (!settings.uid) return {};
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(".", ignored))
    std::ignore = ::lchown(file.path().c_str(), *settings.uid, settings.gid);
  std::ignore = ::chown(".", *settings.uid, settings.gid);
  return {};
}

Result<> drop_privileges(const api::MonitorSettings& settings) {
  // A container or user namespace may have no other user to offer.
  if (settings.uid) {
    if (const Result<> changed = os::become({*settings.uid, settings.gid, {}, std::to_string(*settings.uid)});
        !changed)
      log_line(
          fmt::format("the monitor stays root, without root's capabilities: {}", changed.error().message));
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  if (::syscall(SYS_capset, &header, none) != 0 || ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_DUMPABLE, 0) != 0)
    return errno_error("cannot give up its privileges");
  return {};
}

}  // namespace kume::monitor
