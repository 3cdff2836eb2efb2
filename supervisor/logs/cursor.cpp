#include "logs/cursor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "logs/directory.h"
#include "logs/parse.h"

namespace kume::logs {
namespace {

// More than the longest line that we write, escaped. A longer one is read in pieces.
constexpr size_t kMaxStoredLine = size_t{8} << 20;
constexpr size_t kMaxBlock = size_t{64} << 10;

}  // namespace

Result<Cursor> Cursor::open(Log log, bool follow, std::vector<SegmentPtr> history) {
  Cursor cursor(std::move(log), std::move(history));
  Position& at = cursor.at_;
  at.segment = cursor.history_.empty() ? KUME_TRY(newest_segment(cursor.log_)) : cursor.history_.back();
  if (at.segment) {
    // What follows the last newline is still being written.
    const uint64_t size = KUME_TRY(at.segment->size());
    at.offset = size - KUME_TRY(cursor.line_before(size)).size();
  }
  if (!follow) cursor.end_ = at;
  return cursor;
}

Result<SegmentPtr> Cursor::older() const {
  const auto here = std::ranges::find(history_, at_.segment);
  if (here == history_.end()) return older_segment(log_, *at_.segment);
  return here == history_.begin() ? nullptr : *std::prev(here);
}

Result<SegmentPtr> Cursor::newer() const {
  const auto here = std::ranges::find(history_, at_.segment);
  if (history_.end() - here > 1) return *std::next(here);
  return newer_segment(log_, *at_.segment);
}

void Cursor::move_to(Position position) {
  if (at_.segment && at_.segment != position.segment) at_.segment->leave();
  at_ = std::move(position);
  window_.clear();
  window_offset_ = 0;
}

// Reads start small, since most queries want few lines.
size_t Cursor::next_block_size() { return std::exchange(block_size_, std::min(2 * block_size_, kMaxBlock)); }

Result<> Cursor::load(uint64_t offset, size_t length) {
  window_offset_ = offset;
  window_checked_ = false;
  return at_.segment->read(offset, length, window_);
}

std::string_view Cursor::held_before(uint64_t offset) const {
  return std::string_view(window_).substr(0, covers(offset) ? offset - window_offset_ : 0);
}

std::string_view Cursor::held_from(uint64_t offset) const {
  return covers(offset) ? std::string_view(window_).substr(offset - window_offset_) : "";
}

// The bytes between `end` and the newline before it.
Result<std::string_view> Cursor::line_before(uint64_t end) {
  while (true) {
    const std::string_view held = held_before(end);
    if (const auto* newline = static_cast<const char*>(::memrchr(held.data(), '\n', held.size()))) {
      return std::string_view(newline + 1, held.end());
    }
    if (held.size() == end || held.size() >= kMaxStoredLine) return held;
    const size_t length = std::min<uint64_t>(end, 2 * held.size() + next_block_size());
    KUME_TRY(load(end - length, length));
    if (window_.size() < length) {
      return error("{}/{} was truncated while it was being read", log_.dir, log_name(log_.service));
    }
  }
}

Result<Cursor::Line> Cursor::previous() {
  if (!at_.segment) return Line();
  while (at_.offset == 0) {
    const SegmentPtr before = KUME_TRY(older());
    if (!before) return Line();
    const uint64_t size = KUME_TRY(before->size());
    move_to({before, size});
  }
  std::string_view line = KUME_TRY(line_before(at_.offset));
  if (line.empty()) line = KUME_TRY(line_before(--at_.offset));  // that was the line's own newline
  at_.offset -= line.size();
  return Line(line);
}

// The next line of this segment, if its newline is there yet.
Result<Cursor::Line> Cursor::line_here() {
  for (bool more = true;;) {
    const std::string_view held = held_from(at_.offset);
    const size_t newline = held.find('\n');
    if (newline != std::string_view::npos || held.size() >= kMaxStoredLine) {
      const std::string_view line = held.substr(0, newline);
      at_.offset += std::min(line.size() + 1, held.size());
      return Line(line);
    }
    if (!more) return Line();
    const size_t length =
        2 * held.size() + (covers(at_.offset) && !window_.empty() ? next_block_size() : 4096);
    KUME_TRY(load(at_.offset, length));
    more = window_.size() == length;
  }
}

// At the end of a segment's whole lines. True if there may be more to read now.
Result<bool> Cursor::advance_segment() {
  Segment& current = *at_.segment;
  const uint64_t seen = at_.offset + window_.size();
  const SegmentPtr after = KUME_TRY(newer());
  current.refresh();  // after the search: once a newer file exists, this one is complete
  const uint64_t size = KUME_TRY(current.size());
  if (size < at_.offset) {
    move_to({at_.segment, 0});  // truncated from outside
    return !end_;
  }
  if (size > seen) return true;
  if (!after || (end_ && end_->segment->is(current.status))) return false;
  move_to({after, 0});
  return true;
}

Result<Cursor::Line> Cursor::next() {
  if (!at_.segment && !end_) KUME_TRY(rewind());
  while (at_.segment) {
    if (end_ && end_->segment->is(at_.segment->status) && at_.offset >= end_->offset) break;
    if (const Line line = KUME_TRY(line_here())) return line;
    if (!KUME_TRY(advance_segment())) break;
  }
  return Line();
}

void Cursor::skip_back(const Wanted& wanted) {
  if (std::exchange(window_checked_, true)) return;
  const std::string_view held = held_before(at_.offset);
  const size_t newline = held.find('\n');
  if (newline != std::string_view::npos && !wanted(held)) at_.offset -= held.size() - (newline + 1);
}

void Cursor::skip_ahead(const Wanted& wanted) {
  if (std::exchange(window_checked_, true)) return;
  const std::string_view held = held_from(at_.offset);
  const size_t newline = held.rfind('\n');
  if (newline != std::string_view::npos && !wanted(held)) at_.offset += newline + 1;
}

Result<> Cursor::rewind() {
  if (end_ && !end_->segment) return {};
  const SegmentPtr oldest = history_.empty() ? KUME_TRY(oldest_segment(log_)) : history_.front();
  move_to({oldest, 0});
  return {};
}

// Whether the first stamped line from `offset` on is older than `time`. Lines in the raw format count as
// older. It leaves the cursor anywhere.
Result<bool> Cursor::starts_before(uint64_t offset, WallTime time) {
  constexpr int kMaxUnstamped = 64;
  at_.offset = offset;
  if (offset > 0) KUME_TRY(line_here());  // most likely the rest of a line
  for (int count = 0; count < kMaxUnstamped; ++count) {
    const Line line = KUME_TRY(line_here());
    if (!line) return false;
    if (const auto stamped = parse_line(log_.service, *line).time) return *stamped < time;
  }
  return true;
}

Result<> Cursor::seek(WallTime time) {
  if (!at_.segment) return {};
  while (!KUME_TRY(starts_before(0, time))) {
    const SegmentPtr before = KUME_TRY(older());
    move_to({before ? before : at_.segment, 0});
    if (!before) return {};
  }
  uint64_t low = 0;
  for (uint64_t high = KUME_TRY(at_.segment->size()); high - low > 4096;) {
    const uint64_t middle = low + (high - low) / 2;
    (KUME_TRY(starts_before(middle, time)) ? low : high) = middle;
  }
  at_.offset = low;
  if (low > 0) KUME_TRY(line_here());
  return {};
}

Result<> Cursor::seek_past(WallTime time) {
  KUME_TRY(seek(time));
  while (const Line line = KUME_TRY(next())) {
    if (parse_line(log_.service, *line).time <= time) continue;
    at_.offset -= std::min<uint64_t>(at_.offset, line->size() + 1);
    break;
  }
  move_to(at_);
  return {};
}

}  // namespace kume::logs
