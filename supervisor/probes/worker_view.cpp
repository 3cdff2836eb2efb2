#include "probes/worker_view.h"

#include <dirent.h>
#include <linux/inet_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>
#include <tuple>

#include "config/text.h"
#include "os/proc.h"
#include "os/process_tree.h"
#include "os/sock_diag.h"

namespace kume::probes {
namespace {

// In a container, root usually lacks CAP_SYS_PTRACE, and may look only at the descriptors of processes
// whose ids match its own. This changes the calling thread alone.
class ActAsOwner {
 public:
  explicit ActAsOwner(pid_t pid) {
    char link[1];
    const std::string dir = fmt::format("/proc/{}", pid);
    struct stat status{};
    acting_ = ::geteuid() == 0 && ::readlink((dir + "/cwd").c_str(), link, sizeof link) < 0 &&
              errno == EACCES && ::stat(dir.c_str(), &status) == 0;
    if (acting_) become(status.st_uid, status.st_gid);
  }
  ActAsOwner(const ActAsOwner&) = delete;
  ActAsOwner& operator=(const ActAsOwner&) = delete;
  ~ActAsOwner() {
    if (acting_) become(::geteuid(), ::getegid());
  }

 private:
  static void become(uid_t user, gid_t group) {
    ::setfsgid(group);
    ::setfsuid(user);
  }
  bool acting_;
};

// Calls `visit(directory, name)` for each entry of /proc/PID/`folder`.
template <class Visit>
void for_each_entry(pid_t pid, const char* folder, Visit visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir(fmt::format("/proc/{}/{}", pid, folder).c_str()),
                                                ::closedir);
  while (const dirent* entry = dir ? ::readdir(dir.get()) : nullptr) {
    if (entry->d_name[0] != '.') visit(::dirfd(dir.get()), entry->d_name);
  }
}

// Calls `visit(number, target)` for each descriptor that can be seen.
template <class Visit>
void for_each_descriptor(pid_t pid, Visit visit) {
  const ActAsOwner owner(pid);
  for_each_entry(pid, "fd", [&](int dir, const char* name) {
    char target[32];
    const ssize_t length = ::readlinkat(dir, name, target, sizeof target);
    if (length > 0) visit(name, std::string_view(target, length));
  });
}

}  // namespace

WorkerView::WorkerView(pid_t main, std::vector<pid_t> tree) : pids_(std::move(tree)) {
  std::erase(pids_, main);
  pids_.push_back(main);
}

Result<std::set<uint64_t>> WorkerView::sockets() const {
  std::set<uint64_t> inodes;
  bool visible = false;
  for (const pid_t pid : pids_) {
    for_each_descriptor(pid, [&](const char*, std::string_view target) {
      visible = true;
      if (target.starts_with("socket:[")) inodes.insert(os::number_after(target, "["));
    });
  }
  if (!visible) return error("cannot read /proc/{}/fd", pids_.back());
  return inodes;
}

Fd WorkerView::copy_socket(uint64_t inode) const {
  const std::string wanted = fmt::format("socket:[{}]", inode);
  for (const pid_t pid : pids_) {
    int number = -1;
    for_each_descriptor(pid, [&](const char* name, std::string_view target) {
      if (target == wanted) number = static_cast<int>(config::to_integer(name).value_or(-1));
    });
    if (number < 0) continue;
    Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, os::open_process(pid).get(), number, 0)));
    struct stat status{};
    if (copy && ::fstat(copy.get(), &status) == 0 && status.st_ino == inode) return copy;
  }
  return {};
}

std::set<uint16_t> WorkerView::listening_ports() const { return ports(true); }
std::set<uint16_t> WorkerView::called_ports() const { return ports(false); }

std::set<uint16_t> WorkerView::ports(bool listening) const {
  using os::SockDiag;
  std::set<uint16_t> found;
  const auto own = sockets();
  const auto kernel = SockDiag::open();
  if (!own || !kernel) return found;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{family, IPPROTO_TCP, 0, 0,
                                   1U << (listening ? TCP_LISTEN : TCP_ESTABLISHED)};
    std::ignore = kernel->ask(request, SockDiag::Scope::all, INET_DIAG_NONE, [&](auto description, auto) {
      const auto socket = SockDiag::decode<inet_diag_msg>(description);
      if (own->contains(socket.idiag_inode))
        found.insert(ntohs(listening ? socket.id.idiag_sport : socket.id.idiag_dport));
    });
  }
  return found;
}

WorkerView::Activity WorkerView::activity() const {
  Activity total;
  for (const pid_t pid : pids_) {
    total.system_time += os::read_stat(pid).value_or(os::ProcStat{}).system_time;
    for_each_entry(pid, "task", [&](int, const char* thread) {
      const std::string status = os::read_proc(pid, fmt::format("task/{}/status", thread));
      total.sleeps += os::number_after(status, "\nvoluntary_ctxt_switches:");
    });
  }
  return total;
}

bool WorkerView::waits_its_turn() const {
  bool found = false;
  for (const pid_t pid : pids_) {
    if (os::read_stat(pid).value_or(os::ProcStat{}).state != 'S') continue;
    for_each_descriptor(pid, [&](const char* number, std::string_view target) {
      if (target != "anon_inode:[eventpoll]") return;
      const std::string watches = os::read_proc(pid, fmt::format("fdinfo/{}", number));
      for (std::string_view rest = watches; !rest.empty();) {
        found |= (os::take_number(rest, "events:", 16) & EPOLLEXCLUSIVE) != 0;
      }
    });
  }
  return found;
}

}  // namespace kume::probes
