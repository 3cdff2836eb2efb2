#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "logs/segment.h"

namespace kume::logs {

// A place between two lines of a log, which can move either way through its rotated files.
class Cursor {
 public:
  struct Position {
    SegmentPtr segment;  // null while the log has no file
    uint64_t offset = 0;
  };
  // Valid until the next move.
  using Line = std::optional<std::string_view>;

  // Starts after the last complete line. Unless `follow`, it never goes beyond that. For `history`, see
  // `open_history`.
  static Result<Cursor> open(Log log, bool follow, std::vector<SegmentPtr> history = {});

  Result<Line> previous();
  Result<Line> next();
  // Call these after `previous` or `next`. They skip the other complete lines of the block in memory, unless
  // `wanted` is true of their text. It is called once for each block.
  using Wanted = std::function<bool(std::string_view lines)>;
  void skip_back(const Wanted& wanted);
  void skip_ahead(const Wanted& wanted);
  // To the first line, or to a little before the first that is stamped `time` or later.
  Result<> rewind();
  Result<> seek(WallTime time);
  // To just before the first line that is stamped later than `time`.
  Result<> seek_past(WallTime time);

  const Log& log() const { return log_; }
  const Position& position() const { return at_; }
  void move_to(Position position);

 private:
  Cursor(Log log, std::vector<SegmentPtr> history) : log_(std::move(log)), history_(std::move(history)) {}

  bool covers(uint64_t offset) const {
    return offset >= window_offset_ && offset <= window_offset_ + window_.size();
  }
  Result<SegmentPtr> older() const;
  Result<SegmentPtr> newer() const;
  Result<> load(uint64_t offset, size_t length);
  std::string_view held_before(uint64_t offset) const;
  std::string_view held_from(uint64_t offset) const;
  Result<std::string_view> line_before(uint64_t end);
  Result<Line> line_here();
  Result<bool> advance_segment();
  Result<bool> starts_before(uint64_t offset, WallTime time);
  size_t next_block_size();

  Log log_;
  std::vector<SegmentPtr> history_;
  Position at_;
  std::optional<Position> end_;
  std::string window_;  // a piece of the current segment
  uint64_t window_offset_ = 0;
  bool window_checked_ = false;  // skip_back or skip_ahead has checked this window
  size_t block_size_ = 4096;
};

}  // namespace kume::logs
