#pragma once

#include <mutex>

#include "monitor/database.h"

namespace kume::monitor {

struct Series {
  int64_t step_ms = 0;  // each point stands for one stretch of this length
  std::vector<Point> points;
};

// Thirty days of samples and events, coarser with age. Any thread may use it, and adding never waits for the
// disk.
class History {
 public:
  // With an empty `path`, or a file that cannot be used, a little is kept in memory instead.
  explicit History(std::string path) : path_(std::move(path)) {}

  void add(const Points& points);
  void add(logs::Record event);
  // Writes what has been added, and now and then deletes what is too old.
  void flush(WallTime now);
  // Flushes for the last time.
  void close();

  Result<Series> series(const std::string& service, WallTime since, WallTime until, WallTime now);
  Result<std::vector<FoundEvent>> events(const EventQuery& query);
  // Why it is not being written to disk; empty if it is.
  std::string fault();

 private:
  using Key = std::pair<int64_t, std::string>;  // a tier and a service

  Result<> open();
  Result<> write();
  Result<> prune(WallTime now);
  void note(const Result<>& outcome);
  template <class Read>
  auto read(const Read& work) -> decltype(work());

  std::mutex added_mutex_;
  std::map<Key, Point> growing_;  // the latest point of each tier but the first
  bool grown_ = false;
  std::vector<Row> rows_;
  std::vector<logs::Record> events_;

  std::mutex database_mutex_;
  std::string path_;
  std::unique_ptr<Database> database_;
  bool in_memory_ = false;
  bool closed_ = false;
  std::string fault_;
  std::optional<TimePoint> pruned_;
};

}  // namespace kume::monitor
