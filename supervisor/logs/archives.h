#pragma once

#include <string>
#include <vector>

#include "logs/segment.h"

// The files that logrotate makes of a log: `web.log.2.gz`, `web.log-20270102` and `web.log-20270102.gz`.
namespace kume::logs {

// Whether it is a log's name followed by a number or a date.
bool is_rotated_file(const std::string& name);
// Those in the directory, sorted.
std::vector<std::string> list_rotated_files(const std::string& dir);

struct History {
  std::vector<SegmentPtr> segments;  // the oldest first
  std::vector<Error> unreadable;
};

// All of the log's files, if logrotate has made any of them; otherwise none, as their numbers are enough to
// find them. `rotated` is from `list_rotated_files`.
History open_history(const Log& log, const std::vector<std::string>& rotated);

}  // namespace kume::logs
