#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/clock.h"
#include "common/result.h"
#include "os/process_tree.h"

// Control groups, version 2. Any thread may call these.
namespace kume::os {

// 0 is no limit.
struct CgroupLimits {
  uint64_t memory = 0;
  int millicores = 0;
  int tasks = 0;
};

struct CgroupUsage {
  Duration cpu{};
  Duration throttled{};
  uint64_t memory = 0;
  uint64_t tasks = 0;
  uint64_t tasks_refused = 0;
};

// The directory of the cgroup that this process is in; empty without cgroup v2.
std::string own_cgroup();

// An error, which names the way out, if this process could not enforce the limits. It changes nothing.
Result<> check_cgroups(const CgroupLimits& limits);

CgroupUsage cgroup_usage(const std::string& path);

// One worker's cgroup. Its name ends in the worker's tag, so it can be found again without any record.
class Cgroup {
 public:
  enum class OomKill { none, at_own_limit, from_outside };

  static Result<std::shared_ptr<const Cgroup>> create(const std::string& name, Tag tag,
                                                      const CgroupLimits& limits);
  // Searches the whole hierarchy, since an earlier supervisor may have run in another part of it.
  static std::map<Tag, std::shared_ptr<const Cgroup>> find(const std::function<bool(Tag)>& wanted);

  explicit Cgroup(std::string path);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  // Removes it if it is empty.
  ~Cgroup() { remove(); }

  const std::string& path() const { return path_; }
  OomKill oom_kill() const;
  uint64_t peak_memory() const;  // 0 before Linux 5.19
  // Sends SIGKILL to all its processes at once, whoever they run as. It does nothing before Linux 5.14.
  void kill() const;
  // False while a process is left in it.
  bool remove() const;
  // Kills and removes it, waiting a second at most, and then does as `release_cgroups` does for the one
  // above.
  void destroy() const;

 private:
  std::string path_;
};

// The tag of the worker whose cgroup the process is in. Nothing until this process has made or found one.
std::optional<Tag> cgroup_tag_of(pid_t pid);

// Undoes what was set up for the workers' cgroups, unless some are still there.
void release_cgroups();

}  // namespace kume::os
