#include "os/children.h"

#include <dirent.h>

#include <charconv>
#include <memory>

#include "common/environment.h"
#include "common/file.h"

namespace kume::os {
namespace {

bool add_children(pid_t pid, uint64_t thread, std::vector<pid_t>& children) {
  const auto list = read_file(fmt::format("/proc/{}/task/{}/children", pid, thread));
  if (!list) return false;
  // A space follows each number.
  for (const char *next = list->data(), *end = next + list->size(); next < end;)
    next = std::from_chars(next, end, children.emplace_back()).ptr + 1;
  return true;
}

}  // namespace

std::optional<std::vector<pid_t>> children_of(pid_t pid) {
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(::opendir(fmt::format("/proc/{}/task", pid).c_str()),
                                                    ::closedir);
  if (!threads) return std::nullopt;
  // Read the main thread last: a thread that exits meanwhile hands its children to the main thread.
  std::vector<pid_t> children;
  while (const dirent* entry = ::readdir(threads.get())) {
    const auto thread = whole_number(entry->d_name);
    if (thread && *thread != static_cast<uint64_t>(pid)) add_children(pid, *thread, children);
  }
  if (!add_children(pid, pid, children)) return std::nullopt;
  return children;
}

}  // namespace kume::os
