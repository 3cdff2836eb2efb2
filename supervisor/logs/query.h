#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "logs/record.h"

// Reads the log files directly, so it needs no supervisor. Any thread may use a Reader of its own.
namespace kume::logs {

// A service's log with its rotated files, in whichever formats they were written.
struct Log {
  std::string dir;      // config::Logs::dir
  std::string service;  // "" for the events
};

// The services that have a log in `dir`, sorted; none if it cannot be read.
std::vector<std::string> logged_services(const std::string& dir);

struct Query {
  std::vector<Log> logs;         // merged by time; one that does not exist yet is empty
  std::optional<uint64_t> last;  // only the last N records that match; unset for all
  std::optional<WallTime> since;
  std::string grep;  // a POSIX extended regular expression, sought in the text without its colours, and in an
                     // event's kind
  std::optional<int> worker;          // a slot, or a pid
  std::vector<std::string> services;  // globs that a record's service must match; empty for any
  std::optional<WallTime> until;
  std::optional<Stream> stream;
  bool exact = false;   // see parse_line
  bool follow = false;  // go on past what the files held at `open`
};

// Reads `10m` (that long before `now`), `2027-01-02`, `2027-01-02 09:55[:23]` or `09:55[:23]` (the latest
// such moment) in local time, or RFC 3339.
Result<WallTime> parse_since(std::string_view text, WallTime now);

// Whether a Reader made this record, to say that it left out the service's log, or one of its files.
inline bool is_skip_note(const Record& record) { return record.stream == Stream::kume && !record.time; }

// How long a follower should wait after `next` has given nothing.
inline constexpr std::chrono::milliseconds kFollowInterval{50};

// Gives the matching records, oldest first, in bounded memory. `last` and `since` seek: their cost does
// not depend on how much comes before.
class Reader {
 public:
  // An error for a bad `grep`, an unreadable file, or a filter by time, worker or stream when every log is
  // raw. If only some are, a note on each comes first (see `is_skip_note`), and what they hold so far is left
  // out.
  static Result<std::unique_ptr<Reader>> open(Query query);
  virtual ~Reader() = default;

  // Nothing at the end. Under `follow`, later calls give what has been written since, across rotations
  // and restarts. Never waits.
  virtual Result<std::optional<Record>> next() = 0;
};

}  // namespace kume::logs
