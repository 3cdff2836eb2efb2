#include "runtime/process/exit_usage.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/file.h"
#include "os/cgroup.h"
#include "os/proc.h"

namespace kume::runtime {

// In our cgroup (version 2), which the workers without `resources` share.
uint64_t ExitUsageReader::count_oom_kills() {
  const std::string cgroup = os::own_cgroup();
  const Result<std::string> events = cgroup.empty() ? Error{} : read_file(cgroup + "/memory.events");
  return events ? os::number_after(*events, "\noom_kill ") : 0;
}

ExitUsage ExitUsageReader::read(const os::Reaped& child, const std::vector<config::Limit>& limits) {
  ExitUsage found{child.peak_rss_bytes};
  // A shell passes on the death of its command as 128 plus the signal.
  const int signal = WIFSIGNALED(child.status) ? WTERMSIG(child.status) : WEXITSTATUS(child.status) - 128;
  const auto limit_on = [&](int resource) {
    return std::ranges::find(limits, resource, &config::Limit::resource);
  };
  const auto cpu = limit_on(RLIMIT_CPU);
  if (cpu != limits.end() &&
      (signal == SIGXCPU ||
       (signal == SIGKILL && seconds(child.charged_cpu) >= static_cast<double>(cpu->hard)))) {
    found.limit = "limits.cpu";
  } else if (signal == SIGXFSZ && limit_on(RLIMIT_FSIZE) != limits.end()) {
    found.limit = "limits.fsize";
  } else if (signal == SIGKILL && count_oom_kills() > oom_kills_) {
    ++oom_kills_;
    found.limit = "system_memory";
  }
  return found;
}

}  // namespace kume::runtime
