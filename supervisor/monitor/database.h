#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/result.h"
#include "logs/record.h"
#include "monitor/point.h"

namespace Poco::Data {
class Session;
}

namespace kume::monitor {

// A point as it is stored. `tier_ms` is the length of the stretch that it was gathered for.
struct Row {
  int64_t tier_ms = 0;
  std::string service;
  Point point;
};

struct EventQuery {
  std::string service;  // a glob
  WallTime since;
  WallTime until;                         // not included
  std::string kinds;                      // with commas between; empty for all
  logs::Level level = logs::Level::info;  // or worse
  std::string search;
  bool trusted = false;  // otherwise only the public messages are searched and given
  int64_t limit = 0;
  int64_t group_us = 0;  // if set, events of one kind within such a stretch count as one
};

struct FoundEvent {
  logs::Record record;  // the last of its group
  int64_t count = 1;
};

// The history's SQLite file. One thread at a time may use it. An error's code is EBADMSG if the file is
// damaged.
class Database {
 public:
  // A relative path is opened as it is, so the directories above the working one may be closed to us.
  static Result<std::unique_ptr<Database>> open(const std::string& path, int64_t max_bytes);
  explicit Database(std::unique_ptr<Poco::Data::Session> session);
  ~Database();

  // All or nothing. A row replaces the one with its tier, service and time; an event that is there stays.
  Result<> write(const std::vector<Row>& rows, const std::vector<logs::Record>& events);
  Result<> delete_points(int64_t tier_ms, int64_t before_ms);
  Result<> delete_events(WallTime before, int64_t keep_at_most);

  // Oldest first.
  Result<std::vector<Point>> points(int64_t tier_ms, const std::string& service, int64_t since_ms,
                                    int64_t until_ms);
  // The newest that match, oldest first.
  Result<std::vector<FoundEvent>> events(const EventQuery& query);

 private:
  std::unique_ptr<Poco::Data::Session> session_;
};

}  // namespace kume::monitor
