#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/clock.h"

// Reads the files under /proc/PID. Any thread may call these.
namespace kume::os {

// The whole of /proc/PID/`name`; empty if it cannot be read.
std::string read_proc(pid_t pid, std::string_view name);
// As much of it as fits into `buffer`. This takes fewer system calls.
std::string_view read_proc(pid_t pid, std::string_view name, std::span<char> buffer);

// The number that follows `label` and any blanks; 0 if there is none. `take_number` also advances `text` to
// that number, or empties it if the label is missing.
uint64_t number_after(std::string_view text, std::string_view label, int base = 10);
uint64_t take_number(std::string_view& text, std::string_view label, int base = 10);

// The fields of /proc/PID/stat that the supervisor uses.
struct ProcStat {
  char state = 0;  // as in ps(1): R, S, T, Z...
  pid_t parent = 0;
  uint64_t threads = 0;
  Duration user_time{};
  Duration system_time{};
  Duration started{};  // after boot
  uint64_t rss_bytes = 0;
  int wait_status = 0;  // of a zombie; always 0 to a reader that may not trace the process

  // A process whose first thread has ended shows as a zombie while the others run.
  bool has_ended() const { return state == 'X' || (state == 'Z' && threads <= 1); }
};

// Nothing once the process has been reaped.
std::optional<ProcStat> read_stat(pid_t pid);

}  // namespace kume::os
