#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "common/clock.h"
#include "common/fd.h"
#include "common/result.h"

namespace kume::probes {

// What /proc shows of a worker's processes.
class WorkerView {
 public:
  // `tree` may or may not name the main process.
  WorkerView(pid_t main, std::vector<pid_t> tree);

  // The inodes of their sockets. An error if none may be looked at.
  Result<std::set<uint64_t>> sockets() const;
  // A descriptor of our own for one of them. It is empty unless we may trace the process.
  Fd copy_socket(uint64_t inode) const;

  // The TCP ports on which they listen.
  std::set<uint16_t> listening_ports() const;
  // The remote TCP ports to which they are connected.
  std::set<uint16_t> called_ports() const;

  struct Activity {
    uint64_t sleeps = 0;  // voluntary context switches, summed over all threads
    Duration system_time{};
  };
  Activity activity() const;
  // Whether a process sleeps in an EPOLLEXCLUSIVE wait, where workers ahead of it may get every connection.
  bool waits_its_turn() const;

 private:
  std::set<uint16_t> ports(bool listening) const;

  std::vector<pid_t> pids_;
};

}  // namespace kume::probes
