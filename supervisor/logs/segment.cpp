#include "logs/segment.h"

#include <fcntl.h>

#include "logs/directory.h"

namespace kume::logs {
namespace {

// How many missing rotation numbers a search passes over. One is missing during a rotation, and more where
// someone has deleted files.
constexpr int kMaxGap = 16;

std::string path_of(const Log& log, int rotation) { return log.dir + "/" + log_name(log.service, rotation); }

std::optional<struct stat> stat_file(const Log& log, int rotation) {
  struct stat status{};
  if (::lstat(path_of(log, rotation).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status;
}

// The first file from `rotation` on, in the direction of `step`.
Result<SegmentPtr> first_from(const Log& log, int rotation, int step) {
  for (int gap = 0; gap <= kMaxGap && rotation >= 0; ++gap, rotation += step) {
    if (SegmentPtr found = KUME_TRY(open_segment(path_of(log, rotation), rotation))) return found;
  }
  return SegmentPtr();
}

// The first number from `rotation` upwards whose file is `wanted`. Files only move up, so a rotation
// cannot carry one past the search.
template <class Predicate>
std::optional<int> search(const Log& log, int rotation, Predicate wanted) {
  for (int gap = 0; gap <= kMaxGap; ++rotation) {
    const auto status = stat_file(log, rotation);
    if (status && wanted(*status, rotation)) return rotation;
    gap = status ? 0 : gap + 1;
  }
  return std::nullopt;
}

bool locate(const Log& log, Segment& segment) {
  const auto found =
      search(log, segment.rotation, [&](const struct stat& status, int) { return segment.is(status); });
  segment.rotation = found.value_or(segment.rotation);
  return found.has_value();
}

// Whether both files still have the numbers at which they were seen, and no file lies between them.
bool adjacent(const Log& log, const Segment& newer, const Segment& older) {
  for (int rotation = newer.rotation; rotation <= older.rotation; ++rotation) {
    const auto status = stat_file(log, rotation);
    const Segment* expected = rotation == newer.rotation   ? &newer
                              : rotation == older.rotation ? &older
                                                           : nullptr;
    if (expected == nullptr ? status.has_value() : !status || !expected->is(*status)) return false;
  }
  return true;
}

WallTime modified_at(const struct stat& status) {
  return WallClock::from_time_t(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

// The oldest file that is `wanted`.
template <class Predicate>
Result<SegmentPtr> oldest_that(const Log& log, Predicate wanted) {
  while (true) {
    std::optional<Segment> oldest;
    search(log, 0, [&](const struct stat& status, int rotation) {
      if (wanted(status, rotation)) oldest = {.status = status, .rotation = rotation};
      return false;
    });
    if (!oldest) return SegmentPtr();
    SegmentPtr opened = KUME_TRY(open_segment(path_of(log, oldest->rotation), oldest->rotation));
    if (opened && opened->is(oldest->status)) return opened;
  }
}

}  // namespace

WallTime Segment::modified() const { return modified_at(status); }

Result<> Segment::read(uint64_t offset, size_t length, std::string& out) const {
  if (gzip) {
    out = KUME_TRY(gzip->read(offset, length));
    return {};
  }
  out.resize(length);
  const ssize_t got = ::pread(fd.get(), out.data(), length, static_cast<off_t>(offset));
  out.resize(std::max<ssize_t>(got, 0));
  if (got < 0) return errno_error("cannot read {}", path);
  return {};
}

Result<SegmentPtr> open_segment(const std::string& path, int rotation) {
  Fd fd(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!fd && (errno == ENOENT || errno == ELOOP || errno == ENXIO)) return SegmentPtr();
  if (!fd) return errno_error("cannot read {}", path);
  auto segment = std::make_shared<Segment>(Segment{.path = path, .fd = std::move(fd), .rotation = rotation});
  if (path.ends_with(".gz")) segment->gzip = std::make_unique<GzipFile>(segment->fd.get(), path);
  segment->refresh();
  return S_ISREG(segment->status.st_mode) ? segment : nullptr;
}

Result<SegmentPtr> newest_segment(const Log& log) { return first_from(log, 0, 1); }

Result<SegmentPtr> oldest_segment(const Log& log) {
  return oldest_that(log, [](const struct stat&, int) { return true; });
}

Result<SegmentPtr> older_segment(const Log& log, Segment& than) {
  while (locate(log, than)) {
    SegmentPtr older = KUME_TRY(first_from(log, than.rotation + 1, 1));
    if (!older || (!older->is(than.status) && adjacent(log, than, *older))) return older;
  }
  return SegmentPtr();
}

Result<SegmentPtr> newer_segment(const Log& log, Segment& than) {
  while (locate(log, than)) {
    SegmentPtr newer = KUME_TRY(first_from(log, than.rotation - 1, -1));
    if (!newer || adjacent(log, *newer, than)) return newer;
  }
  // File times are coarse. On a tie, what has outlasted a deleted file is newer than it.
  than.refresh();
  return oldest_that(log, [&](const struct stat& status, int rotation) {
    const auto order = modified_at(status) <=> than.modified();
    return !than.is(status) && (rotation == 0 || order > 0 || (order == 0 && than.status.st_nlink == 0));
  });
}

}  // namespace kume::logs
