#pragma once

#include <optional>
#include <string>
#include <vector>

#include "keeper/link.h"

// In an upgrade the records and their fds stay in the process across the execve, so the new program does not
// depend on the keeper's staying alive.
namespace kume::keeper {

struct ExecState {
  Fd document;           // the records, with their fds' numbers
  Fd keeper;             // a handle on its process
  std::vector<int> fds;  // all that must stay open, these two included
  std::string variable;  // NAME=VALUE, for the new program's environment
};

// While `connection` stays open, the keeper sees no change of supervisor.
Result<ExecState> write_exec_state(const BorrowedRecords& records, pid_t keeper, int connection);
// Nothing unless the previous program in this process left one. It can be read once.
Result<std::optional<Inheritance>> read_exec_state();

}  // namespace kume::keeper
