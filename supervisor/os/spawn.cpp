#include "os/spawn.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <span>

// glibc's own entry point, which sanitizers do not take for a fork.
extern "C" int __clone(int (*run)(void*), void* stack, int flags, void* argument, ...);

namespace kume::os {
namespace {

constexpr size_t kMaxStaged = Spawner::kMaxFds + 2;  // with the program, and the pipe for a failure

enum class Step { none, descriptors, session, limits, tag, nice, user, directory, execute };

// All that the child needs. It shares our memory until it executes, so it must not allocate, and uses
// raw system calls: glibc's setuid, for one, would act on the parent's threads.
struct Child {
  const SpawnRequest* request;
  const int* staged;
  size_t fd_count;
  unsigned first_unstaged;
  int program_fd;
  const char* program;
  const char* dir;
  char** arguments;
  char** environment;
  char* pid_digits;  // ten bytes for LISTEN_PID's value, or null
  Step failed = Step::none;
  int failure = 0;
};

#define KUME_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

KUME_CHILD bool place_descriptors(const Child& child) {
  // Takes a table of its own, with the low descriptors alone.
  if (::syscall(SYS_close_range, child.first_unstaged, ~0U, CLOSE_RANGE_UNSHARE) != 0) return false;
  for (size_t fd = 0; fd < child.fd_count; ++fd) {
    const int flags = fd < child.request->fds.size() ? 0 : O_CLOEXEC;
    if (::syscall(SYS_dup3, child.staged[fd], fd, flags) < 0) return false;
  }
  return ::syscall(SYS_close_range, child.fd_count, ~0U, 0) == 0;
}

KUME_CHILD void write_pid(char* digits) {
  long pid = ::syscall(SYS_getpid);
  int length = 0;
  for (long rest = pid; rest > 0; rest /= 10) ++length;
  for (; length > 0; pid /= 10) digits[--length] = static_cast<char>('0' + pid % 10);
}

// Returns only on failure.
KUME_CHILD Step become_program(const Child& child) {
  const SpawnRequest& request = *child.request;
  if (!place_descriptors(child)) return Step::descriptors;
  if (::syscall(SYS_setsid) < 0) return Step::session;
  if (request.tag) {
    const rlimit mark{*request.tag, RLIM_INFINITY};
    if (::syscall(SYS_prlimit64, 0, RLIMIT_LOCKS, &mark, nullptr) != 0) return Step::tag;
  }
  for (const ResourceLimit& limit : request.limits) {
    if (::syscall(SYS_prlimit64, 0, limit.resource, &limit.value, nullptr) != 0) return Step::limits;
  }
  if (request.nice && ::syscall(SYS_setpriority, PRIO_PROCESS, 0, *request.nice) != 0) return Step::nice;
  if (request.umask) ::syscall(SYS_umask, *request.umask);
  if (const Account* account = request.account) {
    if (::syscall(SYS_setgroups, account->groups.size(), account->groups.data()) != 0 ||
        ::syscall(SYS_setresgid, account->gid, account->gid, account->gid) != 0 ||
        ::syscall(SYS_setresuid, account->uid, account->uid, account->uid) != 0) {
      return Step::user;
    }
  }
  if (::syscall(SYS_chdir, child.dir) != 0) return Step::directory;
  if (child.pid_digits != nullptr) write_pid(child.pid_digits);
  const uint64_t no_signals = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, nullptr, sizeof no_signals);
  if (child.program_fd >= 0) {
    ::syscall(SYS_execveat, child.program_fd, "", child.arguments, child.environment, AT_EMPTY_PATH);
  } else {
    ::syscall(SYS_execve, child.program, child.arguments, child.environment);
  }
  return Step::execute;
}

KUME_CHILD int run_child(void* shared) {
  auto& child = *static_cast<Child*>(shared);
  child.failed = become_program(child);
  child.failure = errno;
  return 127;
}

// Returns once the child has executed its program or failed, or gives -1 and errno.
pid_t start_sharing_memory(Child& child, pid_t* record) {
  alignas(64) static char stack[32768];
  return __clone(run_child, stack + sizeof stack,
                 CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PARENT_SETTID | SIGCHLD, &child, record);
}

// Returns at once. A child that fails writes itself to its last descriptor, which closes if it executes.
pid_t start_by_fork(Child& child, pid_t* record) {
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  *record = ::getpid();
  const int status = run_child(&child);
  const int last = child.failed == Step::descriptors ? child.staged[child.fd_count - 1]
                                                     : static_cast<int>(child.fd_count) - 1;
  std::ignore = ::write(last, &child, sizeof child);
  ::_exit(status);
}

bool is_lock_limit_capped() {
  rlimit limit{};
  return ::prlimit(0, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_max != RLIM_INFINITY;
}

Error explain(const Child& child) {
  const SpawnRequest& request = *child.request;
  errno = child.failure;
  switch (child.failed) {
    case Step::descriptors:
      return errno_error("cannot pass the descriptors (close_range needs Linux 5.9, or qemu-user 7.2)");
    case Step::session:
      return errno_error("cannot start a session");
    case Step::limits:
      return errno_error("cannot set the limits");
    case Step::tag:
      return errno_error("cannot tag the process with the limit on file locks ({})",
                         is_lock_limit_capped()
                             ? "its hard limit must be unlimited"
                             : "a sandbox such as gVisor refuses that; Kume needs a Linux kernel");
    case Step::nice:
      return errno_error("cannot set nice to {}", *request.nice);
    case Step::user:
      return errno_error("cannot become the user {}", request.account->name);
    case Step::directory:
      return errno_error("cannot enter the directory {}", request.dir);
    default:
      break;
  }
  Error failure = errno_error("cannot execute {}", request.program);
  if (failure.code == ENOEXEC) failure.message += " (a script needs a #! line)";
  if (failure.code == ENOENT && ::access(request.program.c_str(), F_OK) == 0) {
    failure.message +=
        " (the file is there but its interpreter is not: check the #! line, and for CRLF line ends)";
  }
  return failure;
}

std::vector<char*> pointers(const std::vector<std::string>& strings, char* extra = nullptr) {
  std::vector<char*> list;
  list.reserve(strings.size() + 2);
  for (const std::string& text : strings) list.push_back(const_cast<char*>(text.c_str()));
  list.insert(list.end(), {extra, nullptr});
  return list;
}

}  // namespace

Result<Spawner> Spawner::create() {
  Spawner spawner;
  spawner.null_.reset(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!spawner.null_) return errno_error("cannot open /dev/null");
  // Above every number that a child's fd can have, so that placing one overwrites none still needed.
  for (size_t i = 0; i < kMaxStaged; ++i) {
    if (!spawner.stage_.emplace_back(::fcntl(spawner.null_.get(), F_DUPFD_CLOEXEC, kMaxStaged))) {
      return errno_error("cannot reserve descriptors; raise the limit on open files");
    }
  }
  // Once there are threads, each doubling of the fd table waits milliseconds for the kernel's readers.
  for (int size = 16384; size > 256 && !Fd(::fcntl(spawner.null_.get(), F_DUPFD_CLOEXEC, size - 1));)
    size /= 2;
  return spawner;
}

Result<pid_t> Spawner::spawn(const SpawnRequest& request) {
  if (request.fds.size() > kMaxFds) return error("cannot pass more than {} descriptors", kMaxFds);
  std::vector<int> sources = request.fds;
  if (request.program_fd >= 0) sources.push_back(request.program_fd);
  Pipe report;
  if (must_fork_) {
    report = KUME_TRY(output_pipe());
    sources.push_back(report.write.get());
  }
  int staged[kMaxStaged];
  for (size_t i = 0; i < sources.size(); ++i) {
    staged[i] = stage_[i].get();
    if (sources[i] >= 0) ::dup3(sources[i], staged[i], O_CLOEXEC);
  }

  char listen_pid[22] = "LISTEN_PID=";
  std::vector<char*> arguments = pointers(request.arguments);
  std::vector<std::string> assignments;
  assignments.reserve(request.environment.size());
  for (const auto& [name, value] : request.environment)
    assignments.emplace_back(name).append("=").append(value);
  std::vector<char*> environment = pointers(assignments, request.listen_pid ? listen_pid : nullptr);
  Child child{.request = &request,
              .staged = staged,
              .fd_count = sources.size(),
              .first_unstaged = static_cast<unsigned>(stage_[sources.size() - 1].get()) + 1,
              .program_fd = request.program_fd >= 0 ? static_cast<int>(request.fds.size()) : -1,
              .program = request.program.c_str(),
              .dir = request.dir.c_str(),
              .arguments = arguments.data(),
              .environment = environment.data(),
              .pid_digits = request.listen_pid ? listen_pid + 11 : nullptr};

  pid_t unrecorded = 0;
  pid_t* record = request.pid_record != nullptr ? request.pid_record : &unrecorded;
  const pid_t pid = must_fork_ ? start_by_fork(child, record) : start_sharing_memory(child, record);
  const int clone_failure = errno;

  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] >= 0) ::dup3(null_.get(), staged[i], O_CLOEXEC);
  }
  if (pid < 0 && clone_failure == EINVAL && !std::exchange(must_fork_, true)) return spawn(request);
  if (pid > 0 && must_fork_) {
    *record = pid;
    report.write.reset();
    ::fcntl(report.read.get(), F_SETFL, 0);
    std::ignore = ::read(report.read.get(), &child, sizeof child);
  }
  // The child's change of user marked the memory that we shared as undumpable.
  if (request.account != nullptr) ::prctl(PR_SET_DUMPABLE, 1);
  errno = clone_failure;
  if (pid < 0) return errno_error("cannot create a process");
  if (child.failed == Step::none) return pid;
  ::waitpid(pid, nullptr, 0);
  return explain(child);
}

}  // namespace kume::os
