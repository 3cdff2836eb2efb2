#include "os/child_setup.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

#define KUME_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

namespace kume::os {
namespace {

// In their order.
enum class Step {
  none,
  unshare,
  session,
  tag,
  descriptors,
  cgroup,
  limits,
  nice,
  user,
  directory,
  sandbox,
  execute,
  interpreter
};

struct Failure {
  Step step = Step::none;
  int code = 0;

  // Notes what a step's system call gave. True if that is an error.
  KUME_CHILD bool occurs(Step at, long result) {
    step = at;
    code = static_cast<int>(-result);
    return result < 0;
  }
};

// A system call that gives -errno. The child cannot use libc's: those would set the parent's errno, and
// setuid would act on the parent's threads.
template <class A = long, class B = long, class C = long, class D = long, class E = long>
KUME_CHILD long call(long number, A a = {}, B b = {}, C c = {}, D d = {}, E e = {}) {
  // NOLINTBEGIN(google-readability-casting): one cast serves numbers and pointers
#if defined(__x86_64__)
  register long r10 asm("r10") = (long)d;
  register long r8 asm("r8") = (long)e;
  asm volatile("syscall"
               : "+a"(number)
               : "D"((long)a), "S"((long)b), "d"((long)c), "r"(r10), "r"(r8)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = (long)a;
  register long x1 asm("x1") = (long)b;
  register long x2 asm("x2") = (long)c;
  register long x3 asm("x3") = (long)d;
  register long x4 asm("x4") = (long)e;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
  return x0;
#else
  const long result = ::syscall(number, a, b, c, d, e);
  return result < 0 ? -errno : result;
#endif
  // NOLINTEND(google-readability-casting)
}

KUME_CHILD long place_descriptors(const ChildMemory& child) {
  // Each staged number is above the one that it goes to, so none is overwritten while it is still needed.
  long result = 0;
  for (size_t fd = 0; fd < child.fd_count && result >= 0; ++fd)
    result = call(SYS_dup3, child.staged[fd], fd, fd < child.request.fds.size() ? 0 : O_CLOEXEC);
  return result < 0 ? result : call(SYS_close_range, child.fd_count, ~0U);
}

KUME_CHILD void write_pid(char* digits) {
  long pid = call(SYS_getpid);
  int length = 0;
  for (long rest = pid; rest > 0; rest /= 10) ++length;
  for (; length > 0; pid /= 10) digits[--length] = static_cast<char>('0' + pid % 10);
}

KUME_CHILD long join_cgroup(const ChildMemory& child) {
  const long file = call(SYS_openat, AT_FDCWD, child.cgroup_procs.c_str(), O_WRONLY | O_CLOEXEC);
  return file < 0 ? file : call(SYS_write, file, "0", 1);
}

KUME_CHILD long enter_sandbox(const ChildMemory& child) {
  // Root keeps what a server needs to set up its files and change user. With no_new_privs the rest is gone
  // for good.
  constexpr uint32_t kKept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_KILL |
                             1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_NET_BIND_SERVICE;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct held[2] = {};
  long result = call(SYS_capget, &header, held);
  const __user_cap_data_struct kept[2] = {
      {held[0].effective & kKept, held[0].permitted & kKept, held[0].inheritable & kKept}, {}};
  const rlimit mark{child.request.tag.value_or(0), kSandboxMark};
  if (result >= 0) result = call(SYS_prlimit64, 0, RLIMIT_LOCKS, &mark);
  if (result >= 0) result = call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
  if (result >= 0) result = call(SYS_capset, &header, kept);
  if (result >= 0) result = call(SYS_landlock_restrict_self, child.ruleset);
  const sock_fprog* filter = child.request.sandbox->filter;
  return result < 0 || filter == nullptr ? result : call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter);
}

// What a worker and the command of `exec` have in common. Returns only on failure.
KUME_CHILD Failure set_up_and_execute(ChildMemory& child) {
  const SpawnRequest& request = child.request;
  Failure failure;
  for (const ResourceLimit& limit : request.limits) {
    if (failure.occurs(Step::limits, call(SYS_prlimit64, 0, limit.resource, &limit.value))) return failure;
  }
  if (request.nice && failure.occurs(Step::nice, call(SYS_setpriority, PRIO_PROCESS, 0, *request.nice)))
    return failure;
  if (request.umask) call(SYS_umask, *request.umask);
  if (const auto& account = request.account;
      account &&
      (failure.occurs(Step::user, call(SYS_setgroups, account->groups.size(), account->groups.data())) ||
       failure.occurs(Step::user, call(SYS_setresgid, account->gid, account->gid, account->gid)) ||
       failure.occurs(Step::user, call(SYS_setresuid, account->uid, account->uid, account->uid)))) {
    return failure;
  }
  if (failure.occurs(Step::directory, call(SYS_chdir, request.dir.c_str()))) return failure;
  if (request.sandbox && failure.occurs(Step::sandbox, enter_sandbox(child))) return failure;
  write_pid(child.listen_pid + 11);
  const uint64_t no_signals = 0;
  call(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0, sizeof no_signals);
  const bool held = request.program_fd >= 0;
  const long result =
      held ? call(SYS_execveat, request.fds.size(), "", child.arguments.data(), child.environment.data(),
                  AT_EMPTY_PATH)
           : call(SYS_execve, request.program.c_str(), child.arguments.data(), child.environment.data());
  const bool exists = result == -ENOENT && call(SYS_faccessat, AT_FDCWD, request.program.c_str(), F_OK) == 0;
  return {exists ? Step::interpreter : Step::execute, static_cast<int>(-result)};
}

// Returns only on failure.
KUME_CHILD Failure become_program(ChildMemory& child) {
  const SpawnRequest& request = child.request;
  Failure failure;
  // Takes a table of its own, with the low descriptors alone.
  if (failure.occurs(Step::unshare,
                     call(SYS_close_range, child.staged[child.fd_count - 1] + 1, ~0U, CLOSE_RANGE_UNSHARE)) ||
      failure.occurs(Step::session, call(SYS_setsid)))
    return failure;
  const rlimit mark{request.tag.value_or(0), RLIM_INFINITY};
  if (request.tag && failure.occurs(Step::tag, call(SYS_prlimit64, 0, RLIMIT_LOCKS, &mark))) return failure;
  __atomic_store_n(&child.shares_fds, 0, __ATOMIC_RELEASE);
  if (!child.request.yield_cpu) call(SYS_futex, &child.shares_fds, FUTEX_WAKE, 1);

  if (failure.occurs(Step::descriptors, place_descriptors(child))) return failure;
  if (!child.cgroup_procs.empty() && failure.occurs(Step::cgroup, join_cgroup(child))) return failure;
  return set_up_and_execute(child);
}

bool is_lock_limit_capped() {
  rlimit limit{};
  return ::prlimit(0, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_max != RLIM_INFINITY;
}

std::optional<StartError> explain(const Failure& failure, const SpawnRequest& request) {
  const bool capped = failure.step == Step::tag && is_lock_limit_capped();
  errno = failure.code;
  switch (failure.step) {
    case Step::none:
      return std::nullopt;
    case Step::unshare:
    case Step::descriptors:
      return StartError(
          errno_error("cannot pass the descriptors (close_range needs Linux 5.9, or qemu-user 7.2)"));
    case Step::session:
      return StartError(errno_error("cannot start a session"));
    case Step::cgroup:
      return StartError(errno_error("cannot join the cgroup {}", request.cgroup->path()));
    case Step::sandbox:
      return StartError(errno_error("cannot enter the sandbox"));
    case Step::limits:
      return StartError(errno_error("cannot set the limits"));
    case Step::tag:
      return StartError(
          errno_error("cannot tag the process with the limit on file locks ({})",
                      capped ? "its hard limit must be unlimited"
                             : "a sandbox such as gVisor refuses that; Kume needs a Linux kernel"));
    case Step::nice:
      return StartError(errno_error("cannot set nice to {}", *request.nice));
    case Step::user:
      return StartError(errno_error("cannot become the user {}", request.account->name));
    case Step::directory:
      return StartError(errno_error("cannot enter the directory {}", request.dir),
                        StartError::Step::enter_directory);
    case Step::execute:
    case Step::interpreter:
      break;
  }
  StartError error(errno_error("cannot execute {}", request.program), StartError::Step::execute);
  if (error.code == EACCES && request.sandbox)
    error.message += " (with sandbox.readable, list its interpreter too)";
  if (error.code == ENOEXEC) error.message += " (a script needs a #! line)";
  if (failure.step == Step::interpreter)
    error.message +=
        " (the file is there but its interpreter is not: check the #! line, and for CRLF line ends)";
  return error;
}

std::vector<char*> pointers(std::vector<std::string>& strings, char* extra = nullptr) {
  std::vector<char*> list;
  list.reserve(strings.size() + 2);
  for (std::string& text : strings) list.push_back(text.data());
  list.insert(list.end(), {extra, nullptr});
  return list;
}

}  // namespace

std::unique_ptr<ChildMemory> memory_for(SpawnRequest request) {
  auto memory = std::make_unique_for_overwrite<ChildMemory>();
  ChildMemory& child = *memory;
  child.assignments.reserve(request.environment.size());
  for (const auto& [name, value] : std::exchange(request.environment, {}))
    child.assignments.emplace_back(name).append("=").append(value);
  child.request = std::move(request);
  child.arguments = pointers(child.request.arguments);
  child.environment = pointers(child.assignments, child.request.listen_pid ? child.listen_pid : nullptr);
  return memory;
}

KUME_CHILD int run_child(void* memory) {
  auto& child = *static_cast<ChildMemory*>(memory);
  const Failure failure = become_program(child);
  const size_t last = child.fd_count - 1;
  call(SYS_write, failure.step <= Step::descriptors ? child.staged[last] : static_cast<int>(last), &failure,
       sizeof failure);
  return 127;
}

std::optional<StartError> read_failure(int pipe, const SpawnRequest& request) {
  Failure failure;
  return ::read(pipe, &failure, sizeof failure) == sizeof failure ? explain(failure, request) : std::nullopt;
}

StartError execute(SpawnRequest request) {
  const auto memory = memory_for(std::move(request));
  if (memory->request.sandbox) memory->ruleset = memory->request.sandbox->ruleset.get();
  return *explain(set_up_and_execute(*memory), memory->request);
}

}  // namespace kume::os
