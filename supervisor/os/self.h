#pragma once

#include <sys/resource.h>

#include <map>
#include <string>

#include "common/fd.h"
#include "common/result.h"

// The calling process's own environment, limits and signals.
namespace kume::os {

std::map<std::string, std::string> own_environment();

// The running program's path, with symlinks resolved, even if its file has been replaced.
std::string own_program();

// The CPUs that this process may use: its affinity mask, capped by its cgroups' quotas.
int usable_cpus();

// Raises the soft limit on open files to the hard one, and returns the limits as they were.
rlimit raise_file_limit();

// Makes room for many descriptors. Once there are threads, each doubling of the table waits milliseconds for
// the kernel's readers.
void grow_fd_table();

// An error that names the limit, unless this many more files can be opened.
Result<> check_spare_files(size_t count);

// Whether the process, running or ended, is ours to reap.
bool is_own_child(pid_t pid);

// Opens /dev/null on any of 0, 1 and 2 that is closed, so that no socket lands there.
void fill_standard_fds();

// Resets ignored signals to their default, blocks those that would end or stop the process, and returns the
// signalfd on which they arrive instead. Call it before any thread starts.
Result<Fd> take_signals();

// Blocks these signals, and returns the signalfd on which they arrive instead.
Result<Fd> read_signals(std::initializer_list<int> numbers);

struct Signal {
  int number = 0;  // 0 if none is waiting
  pid_t pid = 0;   // the sender; one SIGCHLD may stand for several children
};
Signal next_signal(const Fd& signals);

}  // namespace kume::os
