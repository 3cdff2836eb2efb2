#include "runtime/process/leftovers.h"

#include <poll.h>

#include <csignal>
#include <map>
#include <set>

#include "os/cgroup.h"
#include "os/unix_socket.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

std::map<pid_t, Fd> find_leftovers(os::PidTable& pid_table) {
  std::map<pid_t, Fd> found;
  for (const os::PidTable::Entry* entry : pid_table.entries()) {
    if (Fd process = pid_table.find_process(*entry)) found[entry->pid] = std::move(process);
  }
  for (const auto& [tag, pids] :
       os::tagged_processes([&](pid_t pid) { return found.contains(pid) || pid == ::getpid(); })) {
    for (const pid_t pid : pids) {
      Fd process = pid_table.is_ours(tag) ? os::open_process(pid) : Fd();
      if (process && os::tag_of(pid) == tag) found[pid] = std::move(process);
    }
  }
  return found;
}

}  // namespace

size_t stop_leftovers(os::PidTable& pid_table, Duration timeout) {
  if (pid_table.last_id() == 0) return 0;
  const TimePoint deadline = Clock::now() + timeout;
  // From here on, processes are known by these too.
  const auto cgroups = os::Cgroup::find([&](os::Tag tag) { return pid_table.is_ours(tag); });
  std::set<pid_t> seen;
  while (Clock::now() < deadline + 5s) {
    const auto left = find_leftovers(pid_table);
    if (left.empty()) break;
    const bool force = Clock::now() >= deadline;
    for (const auto& [tag, cgroup] : cgroups) {
      if (force) cgroup->kill();
    }
    for (const auto& [pid, process] : left) {
      if (!seen.insert(pid).second && !force) continue;
      os::signal_process(process, force ? SIGKILL : SIGTERM);
      os::signal_process(process, SIGCONT);
    }
    const TimePoint until = std::min(Clock::now() + 200ms, force ? TimePoint::max() : deadline);
    for (const auto& [pid, process] : left) {
      os::wait_for(process.get(), POLLIN,
                   static_cast<int>(std::max<int64_t>((until - Clock::now()) / 1ms, 0)));
    }
  }
  for (const auto& [tag, cgroup] : cgroups) cgroup->destroy();
  for (os::PidTable::Entry* entry : pid_table.entries()) pid_table.release(entry);
  return seen.size();
}

void kill_keeper(const os::RuntimeDir& runtime_dir) {
  const auto socket = os::connect_unix(runtime_dir.keeper_socket());
  const pid_t pid = socket ? os::peer_credentials(socket->get()).pid : 0;
  const Fd process = pid > 1 ? os::open_process(pid) : Fd();
  // Had it ended before the handle was opened, the socket would have been hung up by now.
  if (!process || os::wait_for(socket->get(), POLLRDHUP, 0)) return;
  // A moment to finish the logs.
  for (const int signal : {SIGTERM, SIGKILL}) {
    os::signal_process(process, signal);
    if (os::wait_for(process.get(), POLLIN, 2000)) return;
  }
}

}  // namespace kume::runtime
