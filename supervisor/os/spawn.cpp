#include "os/spawn.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

#include "os/child_setup.h"
#include "os/unix_socket.h"

// glibc's own entry point, which sanitizers do not take for a fork.
extern "C" int __clone(int (*run)(void*), void* stack, int flags, void* argument, ...);

namespace kume::os {

namespace {

// A change of user marks the memory that we share as undumpable, which keeps that user out of it.
int children_changing_user = 0;

// The kernel also clears the futex and wakes us, when the child executes or ends.
constexpr int kCloneFlags = CLONE_VM | CLONE_FILES | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;

// Moving a process into a cgroup waits some 10 ms for the other CPUs, and creating it there does not. libc
// has no wrapper for that. Negative where it cannot be done, as under the seccomp filter of a container.
pid_t start_in_cgroup([[maybe_unused]] ChildMemory& child, [[maybe_unused]] pid_t* record) {
#if defined(__x86_64__)
  const Fd cgroup(::open(child.request.cgroup->path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const auto address = [](const void* pointer) { return reinterpret_cast<uint64_t>(pointer); };
  const clone_args arguments{.flags = kCloneFlags | CLONE_INTO_CGROUP,
                             .child_tid = address(&child.shares_fds),
                             .parent_tid = address(record),
                             .exit_signal = SIGCHLD,
                             .stack = address(child.stack),
                             .stack_size = sizeof child.stack,
                             .cgroup = static_cast<uint64_t>(cgroup.get())};
  long result = SYS_clone3;
  // The child calls run_child on its own stack, and exits with what that gives.
  asm volatile(
      "syscall; test %%rax, %%rax; jnz 1f;"
      "xor %%ebp, %%ebp; mov %%rbx, %%rdi; call *%%rdx; mov %%eax, %%edi; mov %[exit], %%eax; syscall; 1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), "d"(run_child), "b"(&child), [exit] "i"(SYS_exit)
      : "rcx", "r11", "cc", "memory");
  return static_cast<pid_t>(result);
#else
  return -1;
#endif
}

void ask_to_join_cgroup(ChildMemory& child) {
  if (child.request.cgroup) child.cgroup_procs = child.request.cgroup->path() + "/cgroup.procs";
}

pid_t start_sharing_memory(ChildMemory& child, pid_t* record) {
  pid_t pid = child.request.cgroup ? start_in_cgroup(child, record) : -1;
  if (pid < 0) {
    ask_to_join_cgroup(child);
    pid = __clone(run_child, child.stack + sizeof child.stack, kCloneFlags | SIGCHLD, &child, record, nullptr,
                  &child.shares_fds);
  }
  const timespec moment{.tv_nsec = 1'000'000};
  while (pid > 0 && __atomic_load_n(&child.shares_fds, __ATOMIC_ACQUIRE) != 0)
    ::syscall(SYS_futex, &child.shares_fds, FUTEX_WAIT, 1, &moment);
  return pid;
}

pid_t start_by_fork(ChildMemory& child, pid_t* record) {
  ask_to_join_cgroup(child);
  const pid_t pid = ::fork();
  if (pid >= 0) *record = pid > 0 ? pid : ::getpid();
  if (pid == 0) ::_exit(run_child(&child));
  return pid;
}

}  // namespace

Child::Child(pid_t pid, Fd pipe, std::unique_ptr<ChildMemory> memory)
    : pid_(pid), pipe_(std::move(pipe)), memory_(std::move(memory)) {
  if (memory_->request.account) ++children_changing_user;
}

Child::~Child() {
  if (!wait_for(fd(), 0, 0)) {
    std::ignore = memory_.release();  // NOLINT(bugprone-unused-return-value): the child still runs in it
  } else if (memory_->request.account && --children_changing_user == 0) {
    ::prctl(PR_SET_DUMPABLE, 1);
  }
}

std::optional<StartError> Child::failure() const { return read_failure(fd(), memory_->request); }

Result<Spawner> Spawner::create() {
  Spawner spawner;
  // A child that shares our memory makes its system calls in assembly, which is written for these two.
#if !(defined(__x86_64__) || defined(__aarch64__)) || defined(__SANITIZE_THREAD__)
  spawner.must_fork_ = true;
#endif
  spawner.null_.reset(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!spawner.null_) return errno_error("cannot open /dev/null");
  // The lowest numbers that are free. A child must close whatever lies below, and closing a file can hang.
  for (size_t i = 0; i < kMaxStaged; ++i) {
    if (!spawner.stage_.emplace_back(::fcntl(spawner.null_.get(), F_DUPFD_CLOEXEC, 3))) {
      return errno_error("cannot reserve descriptors; raise the limit on open files");
    }
  }
  return spawner;
}

void Spawner::make_spare() {
  int ends[2];
  if (!spare_.read && ::pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) spare_ = {Fd(ends[0]), Fd(ends[1])};
}

Result<std::unique_ptr<Child>> Spawner::spawn(SpawnRequest request) {
  if (request.fds.size() > kMaxFds) return error("cannot pass more than {} descriptors", kMaxFds);
  make_spare();
  if (!spare_.read) return errno_error("cannot create a pipe");
  Pipe pipe = std::exchange(spare_, {});
  std::vector<int> sources = request.fds;
  if (request.program_fd >= 0) sources.push_back(request.program_fd);
  const auto ruleset = static_cast<int>(sources.size());
  if (request.sandbox) sources.push_back(request.sandbox->ruleset.get());
  sources.push_back(pipe.write.get());

  auto memory = memory_for(std::move(request));
  ChildMemory& child = *memory;
  child.ruleset = ruleset;
  child.fd_count = sources.size();
  for (size_t i = 0; i < sources.size(); ++i) {
    child.staged[i] = stage_[i].get();
    if (sources[i] >= 0) ::dup3(sources[i], child.staged[i], O_CLOEXEC);
  }

  pid_t unrecorded = 0;
  pid_t* record = child.request.pid_record != nullptr ? child.request.pid_record : &unrecorded;
  pid_t pid = must_fork_ ? 0 : start_sharing_memory(child, record);
  must_fork_ = must_fork_ || (pid < 0 && errno == EINVAL);
  if (must_fork_) pid = start_by_fork(child, record);
  const Error failure = pid < 0 ? errno_error("cannot create a process") : Error{};

  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] >= 0) ::dup3(null_.get(), child.staged[i], O_CLOEXEC);
  }
  if (pid < 0) return failure;
  return std::make_unique<Child>(pid, std::move(pipe.read), std::move(memory));
}

}  // namespace kume::os
