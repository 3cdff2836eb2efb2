#include "os/sandbox.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "os/proc.h"
#include "os/process_tree.h"
#include "os/unix_socket.h"

namespace kume::os {
namespace {

namespace fs = std::filesystem;

// These are newer than the headers that we build with.
constexpr uint64_t kRefer = 1U << 13;       // Landlock 2, Linux 5.19
constexpr uint64_t kTruncate = 1U << 14;    // Landlock 3, Linux 6.2
constexpr uint64_t kScopeSignal = 1U << 1;  // Landlock 6, Linux 6.12
constexpr int kPeerPidfd = 77;              // Linux 6.5
struct RulesetAttributes {
  uint64_t handled_access_fs = 0;
  uint64_t handled_access_net = 0;
  uint64_t scoped = 0;
};

constexpr uint64_t kReadFiles = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE;
constexpr uint64_t kRead = kReadFiles | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kOnFiles = kReadFiles | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
constexpr uint64_t kMakeDevices = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK;
constexpr uint64_t kWrite = ((kRefer << 1) - 1) & ~kRead;

long landlock_version() {
  static const long version =
      ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  return version;
}

// Before version 3, Landlock lets a process empty any file that its user may write. This filter refuses the
// calls that do so without opening the file for writing, and those whose flags it cannot see.
const sock_fprog* truncation_filter() {
#if defined(__x86_64__) || defined(__aarch64__)
  static std::vector<sock_filter> code = [] {
    std::vector<sock_filter> made;
    const auto add = [&](uint16_t operation, uint32_t operand, uint8_t if_true = 0, uint8_t if_false = 0) {
      made.push_back({operation, if_true, if_false, operand});
    };
    const auto load = [&](size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset); };
    const auto refuse_if = [&](uint16_t test, uint32_t value, int failure) {
      add(BPF_JMP | test | BPF_K, value, 0, 1);
      add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | failure);
    };
    const auto check_flags = [&](uint32_t number, size_t argument) {
      add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 6);
      load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
      add(BPF_ALU | BPF_AND | BPF_K, O_ACCMODE | O_TRUNC);
      add(BPF_JMP | BPF_JEQ | BPF_K, O_RDONLY | O_TRUNC, 1, 0);
      refuse_if(BPF_JEQ, O_ACCMODE | O_TRUNC, EACCES);
      add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    };
    load(offsetof(seccomp_data, arch));
#ifdef __x86_64__
    add(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0);
#else
    add(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_AARCH64, 1, 0);
#endif
    add(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    load(offsetof(seccomp_data, nr));
    refuse_if(BPF_JGE, 0x4000'0000, ENOSYS);  // the x32 numbers
    refuse_if(BPF_JEQ, SYS_truncate, EACCES);
    refuse_if(BPF_JEQ, SYS_openat2, ENOSYS);
    refuse_if(BPF_JEQ, SYS_io_uring_setup, ENOSYS);
    check_flags(SYS_openat, 2);
#ifdef SYS_open
    check_flags(SYS_open, 1);
#endif
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return made;
  }();
  static const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  return &program;
#else
  return nullptr;
#endif
}

bool allow(const Fd& ruleset, const std::string& path, uint64_t access, int flags = 0) {
  const Fd file(::open(path.c_str(), O_PATH | O_CLOEXEC | flags));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return false;
  const landlock_path_beneath_attr rule{S_ISDIR(status.st_mode) ? access : access & kOnFiles, file.get()};
  return rule.allowed_access == 0 ||
         ::syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

// Landlock can only allow, so a file is hidden by allowing all that lies beside the way to it.
void allow_reading_around(const Fd& ruleset, const fs::path& path, const std::vector<fs::path>& hidden) {
  const auto is_below = [&](const fs::path& each) {
    return std::ranges::mismatch(path, each).in1 == path.end();
  };
  if (std::ranges::none_of(hidden, is_below)) return void(allow(ruleset, path, kReadFiles, O_NOFOLLOW));
  std::error_code failure;
  for (fs::directory_iterator each(path, failure); !failure && each != fs::directory_iterator();
       each.increment(failure))
    allow_reading_around(ruleset, each->path(), hidden);
}

}  // namespace

Result<> check_sandbox() {
  if (landlock_version() >= 3 || (landlock_version() == 2 && truncation_filter() != nullptr)) return {};
  if (landlock_version() > 0)
    return error("sandbox needs a newer Landlock; upgrade Linux to 6.2, or remove the key");
  return error(
      "sandbox needs Landlock, which is not available here; use Linux 5.19 or later with landlock in its "
      "lsm= "
      "list, let a container make the landlock system calls, or remove the key");
}

Result<Sandbox> Sandbox::create(const std::vector<Path>& paths, bool limit_reading,
                                const std::vector<std::string>& secrets) {
  KUME_TRY(check_sandbox());
  std::error_code ignored;
  std::vector<fs::path> hidden;
  for (const std::string& secret : secrets) {
    if (fs::path found = fs::canonical(secret, ignored); !found.empty()) hidden.push_back(std::move(found));
  }
  const uint64_t reading = limit_reading ? kRead : hidden.empty() ? 0 : kReadFiles;
  const uint64_t writing = kWrite | (landlock_version() >= 3 ? kTruncate : 0);
  const RulesetAttributes attributes{reading | writing, 0, landlock_version() >= 6 ? kScopeSignal : 0};
  Sandbox sandbox{
      Fd(static_cast<int>(::syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0))),
      landlock_version() >= 3 ? nullptr : truncation_filter()};
  if (!sandbox.ruleset) return errno_error("cannot make the sandbox");
  for (const Path& path : paths) {
    const bool around = !path.writable && !hidden.empty();
    const uint64_t access = path.writable ? reading | (writing & ~kMakeDevices)
                            : around      ? reading & ~kReadFiles
                                          : reading;
    if (!allow(sandbox.ruleset, path.name, access)) {
      if (path.required) return errno_error("cannot open {} for the sandbox", path.name);
    } else if (around) {
      const fs::path resolved = fs::canonical(path.name, ignored);
      resolved.empty() ? void(allow(sandbox.ruleset, path.name, kReadFiles))
                       : allow_reading_around(sandbox.ruleset, resolved, hidden);
    }
  }
  if (!limit_reading && !hidden.empty()) allow_reading_around(sandbox.ruleset, "/", hidden);
  return sandbox;
}

bool is_sandboxed_peer(int socket) {
  const pid_t pid = peer_credentials(socket).pid;
  if (pid <= 0) return false;  // outside our pid namespace, so no worker of ours
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) != 0) {
    const std::string limits = read_proc(pid, "limits");
    std::istringstream row(limits.substr(std::min(limits.find("Max file locks"), limits.size())));
    std::string hard;
    for (int word = 0; word < 5; ++word) row >> hard;
    limit.rlim_max = hard == "unlimited" ? RLIM_INFINITY : 0;
  }
  // A sandboxed process can undo neither of these.
  if (limit.rlim_max != RLIM_INFINITY && number_after(read_proc(pid, "status"), "\nNoNewPrivs:") != 0)
    return true;

  // What was read counts only if the process is still there. Without a pidfd, its pid may have been reused.
  int handle = -1;
  socklen_t size = sizeof handle;
  if (::getsockopt(socket, SOL_SOCKET, kPeerPidfd, &handle, &size) != 0 &&
      (errno == ESRCH || errno == EINVAL))
    return true;
  const Fd process(handle);
  return process ? !signal_process(process, 0) && errno == ESRCH : ::kill(pid, 0) != 0 && errno == ESRCH;
}

}  // namespace kume::os
