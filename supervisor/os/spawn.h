#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/start_error.h"
#include "os/account.h"
#include "os/cgroup.h"
#include "os/process_tree.h"
#include "os/sandbox.h"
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
  std::optional<Account> account;
  std::optional<mode_t> umask;
  std::optional<int> nice;
  std::vector<ResourceLimit> limits;
  std::optional<Tag> tag;
  std::shared_ptr<const Cgroup> cgroup;
  std::shared_ptr<const Sandbox> sandbox;
  bool yield_cpu = false;       // leave it the CPU until it executes, for a millisecond at most
  pid_t* pid_record = nullptr;  // the kernel writes the pid here before the child first runs
};

// Makes this very process the program, set up as a child would be. It keeps its session and descriptors, and
// gets no tag or cgroup. Returns only on failure.
StartError execute(SpawnRequest request);

struct ChildMemory;

// A process on its way to executing its program. That can take for ever, on a mount that hangs or if its
// user stops it. It shares our memory until then, which is leaked if this is destroyed too soon.
class Child {
 public:
  Child(pid_t pid, Fd pipe, std::unique_ptr<ChildMemory> memory);
  ~Child();

  pid_t pid() const { return pid_; }
  // It hangs up when the process has executed its program, or has ended.
  int fd() const { return pipe_.get(); }
  // From then on: why it could not execute the program, if it could not. It must still be reaped.
  std::optional<StartError> failure() const;

 private:
  pid_t pid_;
  Fd pipe_;
  std::unique_ptr<ChildMemory> memory_;
};

// Starts processes, each in a session of its own with no signal blocked. Make it first: it reserves the
// lowest descriptors, so that a child need not copy the thousands above them. For the main thread only, since
// a child that asks for a signal at its parent's death gets that when the thread that started it ends.
class Spawner {
 public:
  static constexpr size_t kMaxFds = 60;

  static Result<Spawner> create();

  // Makes the next child's pipe ahead.
  void make_spare();
  // Returns once the child has its descriptors, before it changes user or touches a file.
  Result<std::unique_ptr<Child>> spawn(SpawnRequest request);

 private:
  Fd null_;
  std::vector<Fd> stage_;
  Pipe spare_;
  bool must_fork_ = false;  // qemu-user refuses a child that shares our descriptors
};

}  // namespace kume::os
