#include "os/reap.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

namespace kume::os {

std::optional<Reaped> reap_child(pid_t which) {
  siginfo_t ended{};
  if (::waitid(which > 0 ? P_PID : P_ALL, which, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
      ended.si_pid == 0)
    return std::nullopt;
  Reaped child{ended.si_pid};
  // The limit is checked against the process's profiling clock, which counts ticks and goes with the zombie.
  // On a busy machine it is far from the usage that wait4 gives. Its id is clock_getcpuclockid's, with a type
  // of 0.
  if (timespec used{}; ended.si_status == SIGKILL && ::clock_gettime(~child.pid * 8, &used) == 0)
    child.charged_cpu = std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  rusage usage{};
  if (::wait4(child.pid, &child.status, WNOHANG, &usage) <= 0) return std::nullopt;
  child.peak_rss_bytes = static_cast<uint64_t>(usage.ru_maxrss) * 1024;
  return child;
}

}  // namespace kume::os
