#include "os/self.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <vector>

#include "common/file.h"

namespace kume::os {
namespace {

std::string text_of(const std::string& path) {
  auto text = read_file(path);
  return text ? *std::move(text) : "";
}

// The smallest quota, in CPUs, from the cgroup up to the root of its hierarchy.
double smallest_quota(const std::string& mount, std::string cgroup) {
  double smallest = HUGE_VAL;
  while (true) {
    const std::string dir = mount + cgroup + "/";
    // Version 2 has both numbers in the first file, and version 1 has them in the other two.
    std::istringstream numbers(text_of(dir + "cpu.max") + text_of(dir + "cpu.cfs_quota_us") +
                               text_of(dir + "cpu.cfs_period_us"));
    double quota = 0;
    double period = 0;
    if (numbers >> quota >> period && quota > 0) smallest = std::min(smallest, quota / period);
    if (cgroup.find('/') == std::string::npos) return smallest;
    cgroup.erase(cgroup.rfind('/'));
  }
}

}  // namespace

std::map<std::string, std::string> own_environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string own_program() {
  std::error_code ignored;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", ignored);
  constexpr std::string_view kReplaced = " (deleted)";
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  return path;
}

int usable_cpus() {
  cpu_set_t allowed;
  double cpus = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  std::istringstream lines(text_of("/proc/self/cgroup"));
  for (std::string id, controllers, cgroup; std::getline(lines, id, ':') &&
                                            std::getline(lines, controllers, ':') &&
                                            std::getline(lines, cgroup);) {
    if (controllers.empty()) cpus = std::min(cpus, smallest_quota("/sys/fs/cgroup", cgroup));
    if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      cpus = std::min(cpus, smallest_quota("/sys/fs/cgroup/cpu", cgroup));
    }
  }
  return static_cast<int>(std::ceil(cpus));
}

rlimit raise_file_limit() {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit raised{before.rlim_max, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
  return before;
}

void grow_fd_table() {
  for (int size = 16384; size > 256 && !Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, size - 1));) size /= 2;
}

Result<> check_spare_files(size_t count) {
  std::vector<Fd> spare;
  while (spare.size() < count && spare.emplace_back(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))) continue;
  if (spare.empty() || spare.back()) return {};
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return error("the hard limit on open files is {}, and must be at least {}", limit.rlim_cur,
               limit.rlim_cur + count - (spare.size() - 1));
}

bool is_own_child(pid_t pid) {
  siginfo_t info{};
  return pid > 1 && ::waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void fill_standard_fds() {
  Fd next(::open("/dev/null", O_RDWR));
  while (next && next.get() <= STDERR_FILENO) next.reset(::dup(next.release()));
}

Result<Fd> read_signals(std::initializer_list<int> numbers) {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int signal : numbers) ::sigaddset(&taken, signal);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  Fd signals(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return errno_error("cannot create a signalfd");
  return signals;
}

Result<Fd> take_signals() {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int signal :
       {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ, SIGALRM, SIGTTOU}) {
    ::sigaddset(&taken, signal);
  }
  ::sigprocmask(SIG_SETMASK, &taken, nullptr);
  // Raw calls, since glibc refuses to touch the two signals that it keeps for itself.
  for (int signal = 1; signal < NSIG; ++signal) {
    uintptr_t action[4] = {};  // the handler comes first
    ::syscall(SYS_rt_sigaction, signal, nullptr, action, sizeof(uint64_t));
    const uintptr_t standard[4] = {};
    if (action[0] == reinterpret_cast<uintptr_t>(SIG_IGN)) {
      ::syscall(SYS_rt_sigaction, signal, standard, nullptr, sizeof(uint64_t));
    }
  }
  Fd signals(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return errno_error("cannot create a signalfd");
  return signals;
}

Signal next_signal(const Fd& signals) {
  signalfd_siginfo info;
  if (::read(signals.get(), &info, sizeof info) != sizeof info) return {};
  return {static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid)};
}

}  // namespace kume::os
