#pragma once

#include <sys/stat.h>

#include <memory>

#include "common/fd.h"
#include "logs/query.h"

namespace kume::logs {

// One open file of a log. Rotation renames it under the reader, so it is known by its inode.
struct Segment {
  Fd fd;
  struct stat status{};  // as of its opening, or the last `refresh`
  int rotation = 0;      // in its name when last seen; this only grows

  uint64_t size() const { return status.st_size; }
  bool is(const struct stat& other) const {
    return status.st_dev == other.st_dev && status.st_ino == other.st_ino;
  }
  void refresh() { ::fstat(fd.get(), &status); }
  WallTime modified() const;
};

// Null where there is no such file.
using SegmentPtr = std::shared_ptr<Segment>;

Result<SegmentPtr> newest_segment(const Log& log);
Result<SegmentPtr> oldest_segment(const Log& log);
Result<SegmentPtr> older_segment(const Log& log, Segment& than);
// Also right when `than` has been deleted or moved away.
Result<SegmentPtr> newer_segment(const Log& log, Segment& than);

}  // namespace kume::logs
