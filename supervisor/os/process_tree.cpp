#include "os/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <memory>
#include <string_view>

#include "common/environment.h"
#include "os/cgroup.h"
#include "os/proc.h"

namespace kume::os {
namespace {

// prlimit is the quicker, but only /proc shows another user's process.
uint64_t soft_lock_limit(pid_t pid) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) return limit.rlim_cur;
  if (errno == ESRCH) return 0;
  char buffer[2048];
  return number_after(read_proc(pid, "limits", buffer), "Max file locks");
}

}  // namespace

// `su` and `sudo` reset the limit, but the process stays in its worker's cgroup if there is one.
std::optional<Tag> tag_of(pid_t pid) {
  const uint64_t limit = pid > 0 ? soft_lock_limit(pid) : 0;
  return limit >> 62 == 1 ? std::optional(limit) : cgroup_tag_of(pid);
}

std::map<Tag, std::vector<pid_t>> tagged_processes(const std::function<bool(pid_t)>& skip,
                                                   const std::function<bool(Tag)>& wanted) {
  std::map<Tag, std::vector<pid_t>> found;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(::opendir("/proc"), ::closedir);
  while (const dirent* entry = proc ? ::readdir(proc.get()) : nullptr) {
    const auto pid = static_cast<pid_t>(whole_number(entry->d_name).value_or(0));
    if (pid == 0 || skip(pid)) continue;
    if (const auto tag = tag_of(pid); tag && (!wanted || wanted(*tag)) && process_info(pid))
      found[*tag].push_back(pid);
  }
  return found;
}

bool acts_for(pid_t pid, uid_t its_user, pid_t worker, uid_t user) {
  if (its_user == user || its_user == 0) return true;
  if (pid <= 1 || worker <= 1) return false;
  if (::getsid(pid) == worker) return true;
  for (int depth = 0; depth < 64 && pid > 1 && pid != worker; ++depth)
    pid = process_info(pid).value_or(ProcessInfo{}).parent;
  return pid == worker;
}

Fd open_process(pid_t pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

bool signal_process(const Fd& process, int signal) {
  return ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0) == 0;
}

std::optional<int> foreign_exit_status(const Fd& process, pid_t pid) {
  // The status reads 0 to those who may not trace the process, so a 0 counts only if we may.
  const ProcStat stat = read_stat(pid).value_or(ProcStat{});
  char link[64];
  const bool may_trace = ::readlink(fmt::format("/proc/{}/ns/pid", pid).c_str(), link, sizeof link) > 0;
  // Signal 0 succeeds only if it has not been reaped, which proves that the pid was not reused.
  if (stat.state == 'Z' && (stat.wait_status != 0 || may_trace) && signal_process(process, 0))
    return stat.wait_status;

  struct {                    // the first version of the kernel's pidfd_info
    uint64_t mask = 1U << 3;  // PIDFD_INFO_EXIT
    uint8_t others[52] = {};
    int32_t exit_code = 0;
  } info;
  if (::ioctl(process.get(), _IOWR(0xFF, 11, decltype(info)), &info) == 0 && (info.mask & 1U << 3) != 0)
    return info.exit_code;
  return std::nullopt;
}

bool signal_tagged(pid_t pid, Tag tag, int signal) {
  // Open the pidfd before checking the tag, so that a reused pid cannot get the signal.
  const Fd process = open_process(pid);
  return process && tag_of(pid) == tag && signal_process(process, signal);
}

std::optional<ProcessInfo> process_info(pid_t pid) {
  const auto stat = read_stat(pid);
  if (!stat || stat->has_ended()) return std::nullopt;
  return ProcessInfo{.started = stat->started,
                     .cpu = stat->user_time + stat->system_time,
                     .rss_bytes = stat->rss_bytes,
                     .parent = stat->parent};
}

uint64_t proportional_memory(pid_t pid) {
  char buffer[2048];
  const auto kibibytes = number_after(read_proc(pid, "smaps_rollup", buffer), "\nPss:");
  return kibibytes > 0 ? kibibytes * 1024 : process_info(pid).value_or(ProcessInfo{}).rss_bytes;
}

}  // namespace kume::os
