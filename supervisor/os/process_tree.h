#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "common/clock.h"
#include "common/fd.h"

// A worker and all its descendants carry one tag, as their soft RLIMIT_LOCKS: the kernel ignores that
// limit, and it survives setsid, double forks and a cleared environment. Any thread may call these.
namespace kume::os {

using Tag = uint64_t;

std::optional<Tag> tag_of(pid_t pid);

// Every live process that carries a tag, from one pass over /proc. To save system calls, it leaves out the
// pids for which `skip` is true and, if `wanted` is given, the tags for which that is false.
std::map<Tag, std::vector<pid_t>> tagged_processes(const std::function<bool(pid_t)>& skip,
                                                   const std::function<bool(Tag)>& wanted = {});

// Whether `pid`, which runs as `its_user`, may speak for the worker: it runs as the worker's `user` or as
// root, is in the worker's session, or descends from it. The tag is no proof, since any process can set one.
bool acts_for(pid_t pid, uid_t its_user, pid_t worker, uid_t user);

// A pidfd. It turns readable when the process ends, and never refers to a later process with the same pid.
Fd open_process(pid_t pid);
bool signal_process(const Fd& process, int signal);
// The wait status of an ended process that is not our child. Linux tells it while the process is a zombie,
// and from 6.15 on also afterwards.
std::optional<int> foreign_exit_status(const Fd& process, pid_t pid);

// Signals the process only if it still carries the tag. False if it is gone or may not be signalled.
bool signal_tagged(pid_t pid, Tag tag, int signal);

struct ProcessInfo {
  Duration started{};  // after boot
  Duration cpu{};      // user and system
  uint64_t rss_bytes = 0;
  pid_t parent = 0;
};

// Nothing for a process that has ended, reaped or not.
std::optional<ProcessInfo> process_info(pid_t pid);

// Resident bytes, with each shared page divided among those who share it.
uint64_t proportional_memory(pid_t pid);

}  // namespace kume::os
