#pragma once

#include <sys/stat.h>

#include <memory>

#include "common/fd.h"
#include "logs/gzip_file.h"
#include "logs/query.h"

namespace kume::logs {

// One open file of a log. Rotation renames it under the reader, so it is known by its inode.
struct Segment {
  std::string path;  // as of its opening
  Fd fd;
  std::unique_ptr<GzipFile> gzip;  // null unless it is compressed
  struct stat status{};            // as of its opening, or the last `refresh`
  int rotation = 0;                // in its name when last seen; this only grows

  // These two go by the content, if it is compressed. `out` is shorter than `length` only at the end.
  Result<uint64_t> size() const { return gzip ? gzip->size() : static_cast<uint64_t>(status.st_size); }
  Result<> read(uint64_t offset, size_t length, std::string& out) const;
  // Frees the memory that reading has taken.
  void leave() const {
    if (gzip) gzip->forget();
  }
  bool is(const struct stat& other) const {
    return status.st_dev == other.st_dev && status.st_ino == other.st_ino;
  }
  void refresh() { ::fstat(fd.get(), &status); }
  WallTime modified() const;
};

// Null where there is no such file.
using SegmentPtr = std::shared_ptr<Segment>;

Result<SegmentPtr> open_segment(const std::string& path, int rotation);
Result<SegmentPtr> newest_segment(const Log& log);
Result<SegmentPtr> oldest_segment(const Log& log);
Result<SegmentPtr> older_segment(const Log& log, Segment& than);
// Also right when `than` has been deleted or moved away.
Result<SegmentPtr> newer_segment(const Log& log, Segment& than);

}  // namespace kume::logs
