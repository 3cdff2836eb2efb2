#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "logs/log_file.h"
#include "logs/record.h"

// The shared memory between the pipes and the files. Its user may be killed between any two instructions,
// so each change takes effect with a single store, or inside a system call.
namespace kume::logs {

inline constexpr size_t kMaxLine = size_t{1} << 20;  // a longer one is cut into pieces of this size
inline constexpr size_t kChunk = size_t{256} << 10;  // the most that leaves a pipe in one turn

// Holds what has left one pipe and is not yet in a log. A pipe has a lane only while there is any.
class Lane {
 public:
  Lane(int spool, int64_t offset, void* memory);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  uint64_t source() const;  // 0 in a free lane
  Record origin() const;    // without time or text
  std::string_view bytes() const;

  // Moves up to kChunk bytes here from the pipe, and returns as read() does. `bytes` must be no longer
  // than kMaxLine.
  ssize_t fill(int pipe);
  void consume(size_t count);

 private:
  friend class Spool;
  struct Header;
  char* at(int64_t offset) const { return reinterpret_cast<char*>(header_) + (offset - offset_); }
  void compact();
  void trim();

  int spool_;
  int64_t offset_;
  Header* header_;
  bool warm_ = false;  // it may hold pages that it no longer needs
};

// Lines that one service could not write.
struct Losses {
  uint64_t file;
  uint64_t console;
  uint64_t unreported;  // of `file`, those that no note in the log tells of yet
};

// A write of the first `length` bytes of a lane, in enough detail to make the very same output again.
struct Intent {
  Lane* lane = nullptr;
  size_t length = 0;
  WallTime time;
  config::LogFormat format = config::LogFormat::text;
  std::string_view dir;
  FileMark mark;
};

class Spool {
 public:
  static Result<std::unique_ptr<Spool>> open(int fd);
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  // Null if memory has run out.
  Lane* claim(uint64_t source, const Record& origin);
  void release(Lane& lane);
  std::vector<Lane*> lanes_in_use() const;
  // `trim` gives back the pages that touched lanes no longer need. `touch` calls it when there are many.
  void touch(Lane& lane);
  void trim();

  // As Lane::fill, for the master of a pseudo-terminal, which cannot be spliced into a file.
  ssize_t fill_from_terminal(Lane& lane, int terminal);

  // Between these two, `interrupted` tells a successor of the write. `finish` consumes `length` bytes.
  void begin(const Intent& intent);
  void finish(Lane& lane, size_t length);
  std::optional<Intent> interrupted() const;

  Losses& losses(const std::string& service);
  const std::map<std::string, Losses*>& all_losses() const { return losses_; }

  struct Header;

 private:
  Spool(int fd, Header* header) : fd_(fd), header_(header) {}
  Result<Lane*> map_lane();
  void finish_terminal_read();

  int fd_;
  Header* header_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Lane*> free_;
  std::vector<Lane*> warm_;
  std::map<std::string, Losses*> losses_;
  Losses overflow_{};  // for services past the table's end
};

}  // namespace kume::logs
