#include "monitor/history.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/log.h"

namespace kume::monitor {
namespace {

using namespace std::chrono_literals;

struct Tier {
  int64_t step_ms;  // 0 for the samples themselves
  std::chrono::hours kept;
};
// Each is kept a little longer than the round figure that a chart asks for.
constexpr Tier kTiers[] = {{0, 2h}, {60'000, 49h}, {900'000, 31 * 24h}};

constexpr int64_t kMaxPoints = 720;
constexpr int64_t kMaxEvents = 100'000;
constexpr size_t kMaxUnwritten = 20'000;
constexpr int64_t kMaxFileBytes = int64_t{1} << 30;
constexpr int64_t kMaxMemoryBytes = int64_t{16} << 20;
constexpr auto kPruneInterval = 10min;

// Puts back, before the newer items, those that could not be written.
template <class Item>
void put_back(std::vector<Item> older, std::vector<Item>& items) {
  older.insert(older.end(), items.begin(), items.end());
  items.assign(older.end() - static_cast<std::ptrdiff_t>(std::min(older.size(), kMaxUnwritten)), older.end());
}

}  // namespace

void History::add(const Points& points) {
  const std::lock_guard lock(added_mutex_);
  grown_ = true;
  for (const Tier& tier : kTiers) {
    for (const auto& [service, point] : points) {
      if (tier.step_ms == 0) {
        rows_.push_back({0, service, point});
        continue;
      }
      const auto [entry, is_new] = growing_.try_emplace({tier.step_ms, service}, point);
      if (is_new) continue;
      if (entry->second.time_ms / tier.step_ms == point.time_ms / tier.step_ms) {
        entry->second.merge(point);
      } else {
        rows_.push_back({tier.step_ms, service, std::exchange(entry->second, point)});
      }
    }
  }
  std::erase_if(growing_, [&](const auto& entry) {
    const auto& [tier_ms, service] = entry.first;
    if (!points.contains(service)) rows_.push_back({tier_ms, service, entry.second});
    return !points.contains(service);
  });
}

void History::add(logs::Record event) {
  const std::lock_guard lock(added_mutex_);
  if (events_.size() < 2 * kMaxUnwritten) events_.push_back(std::move(event));
}

// A file that could not be opened is tried again each time, as the disk may have room by now.
Result<> History::open() {
  if (database_ && !in_memory_) return {};
  auto opened = path_.empty() ? error("its directory cannot be used") : Database::open(path_, kMaxFileBytes);
  if (!opened && !database_) database_ = KUME_TRY(Database::open(":memory:", kMaxMemoryBytes));
  in_memory_ = !opened;
  database_ = KUME_TRY(std::move(opened));
  return {};
}

Result<> History::write() {
  std::unique_lock lock(added_mutex_);
  std::vector<Row> rows = std::exchange(rows_, {});
  std::vector<logs::Record> events = std::exchange(events_, {});
  const size_t finished = rows.size();
  if (std::exchange(grown_, false)) {
    for (const auto& [key, point] : growing_) rows.push_back({key.first, key.second, point});
  }
  lock.unlock();
  if (rows.empty() && events.empty()) return fault_.empty() || in_memory_ ? Result<>() : Error{fault_};
  Result<> written = database_ ? database_->write(rows, events) : error("there is no database");
  if (written) return {};
  lock.lock();
  rows.resize(finished);
  put_back(std::move(rows), rows_);
  put_back(std::move(events), events_);
  grown_ = true;
  return written;
}

Result<> History::prune(WallTime now) {
  if (!database_ || (pruned_ && Clock::now() - *pruned_ < kPruneInterval)) return {};
  pruned_ = Clock::now();
  for (const Tier& tier : kTiers)
    KUME_TRY(database_->delete_points(tier.step_ms, milliseconds_of(now - tier.kept)));
  return database_->delete_events(now - std::end(kTiers)[-1].kept, kMaxEvents);
}

// Reports a change between working and failing, and sets a damaged file aside.
void History::note(const Result<>& outcome) {
  if (!outcome && outcome.error().code == EBADMSG) {
    if (!in_memory_) database_.reset();
    std::ignore = std::rename(path_.c_str(), (path_ + ".damaged").c_str());
    for (const char* suffix : {"-wal", "-shm"}) ::unlink((path_ + suffix).c_str());
    log_line(
        fmt::format("the history was damaged, so it starts afresh; the old file is now {}.damaged", path_));
    std::ignore = open();
    return;
  }
  if (!outcome && fault_.empty()) log_line("the history cannot be written: " + outcome.error().message);
  if (outcome && !fault_.empty()) log_line("the history is being written again");
  fault_ = outcome ? "" : outcome.error().message;
}

void History::flush(WallTime now) {
  const std::lock_guard lock(database_mutex_);
  if (closed_) return;
  const Result<> opened = open();
  if (!opened) note(opened);
  // First, as it may make room.
  if (const Result<> pruned = prune(now); !pruned) note(pruned);
  const Result<> written = write();
  if (!in_memory_) note(written);
}

void History::close() {
  flush(WallClock::now());
  const std::lock_guard lock(database_mutex_);
  closed_ = true;
  database_.reset();
}

template <class Read>
auto History::read(const Read& work) -> decltype(work()) {
  flush(WallClock::now());
  const std::lock_guard lock(database_mutex_);
  if (!database_) return error("the monitor is being replaced, or has no database");
  auto found = work();
  if (found || found.error().code != EBADMSG) return found;
  note(found.error());
  return database_ ? work() : found;
}

Result<Series> History::series(const std::string& service, WallTime since, WallTime until, WallTime now) {
  const Tier* tier = std::find_if(std::begin(kTiers), std::end(kTiers) - 1,
                                  [&](const Tier& each) { return since >= now - each.kept; });
  const int64_t since_ms = milliseconds_of(std::max(since, now - tier->kept));
  const int64_t until_ms = milliseconds_of(std::min(until, now)) + 1;
  const int64_t unit = std::max<int64_t>(tier->step_ms, 1000);
  // A second's grace, so that a round stretch gets a round step.
  Series series{unit * std::max<int64_t>((until_ms - since_ms - 1000) / kMaxPoints / unit + 1, 1)};
  const int64_t first_ms = tier->step_ms > 0 ? since_ms - since_ms % tier->step_ms : since_ms;
  const auto stored =
      KUME_TRY(read([&] { return database_->points(tier->step_ms, service, first_ms, until_ms); }));
  for (const Point& point : stored) {
    const bool same = !series.points.empty() &&
                      series.points.back().time_ms / series.step_ms == point.time_ms / series.step_ms;
    same ? series.points.back().merge(point) : series.points.push_back(point);
  }
  return series;
}

Result<std::vector<FoundEvent>> History::events(const EventQuery& query) {
  return read([&] { return database_->events(query); });
}

std::string History::fault() {
  const std::lock_guard lock(database_mutex_);
  return fault_;
}

}  // namespace kume::monitor
