#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"
#include "os/account.h"
#include "os/process_tree.h"
#include "os/streams.h"

namespace kume::os {

struct ResourceLimit {
  int resource = 0;
  rlimit value{};
};

struct SpawnRequest {
  std::string program;
  int program_fd = -1;  // if set, this is executed in place of the path
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  bool listen_pid = false;  // add LISTEN_PID
  std::string dir;
  std::vector<int> fds;  // these become 0, 1, 2..., and -1 becomes /dev/null; no other is inherited
  const Account* account = nullptr;
  std::optional<mode_t> umask;
  std::optional<int> nice;
  std::vector<ResourceLimit> limits;
  std::optional<Tag> tag;
  pid_t* pid_record = nullptr;  // the kernel writes the pid here before the child first runs
};

// Starts processes, each in a session of its own with no signal blocked. Make it early: it reserves low
// descriptors, so that a child need not copy the thousands above them. For one thread only.
class Spawner {
 public:
  static constexpr size_t kMaxFds = 60;

  static Result<Spawner> create();

  // Returns once the program is running. The error names the step that failed, and its errno.
  Result<pid_t> spawn(const SpawnRequest& request);

 private:
  Fd null_;
  std::vector<Fd> stage_;
  bool must_fork_ = false;  // qemu-user refuses a child that shares our descriptors
};

}  // namespace kume::os
